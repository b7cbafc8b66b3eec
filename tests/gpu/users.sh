#!/bin/bash
# Debian's mpi4py, built for Open MPI, sends GPU arrays with a driver that it loads after MPI_Init; --report counts the
# bytes; and the benchmark gives its rows.
# marks: large
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

exits 0 mpiexec -n 2 "$BUILD/tests/bench/main" gpu 0
grep -q '^device bandwidth 16 MiB' out || fail "the benchmark lacks a row"

[[ $ABIS == *openmpi* ]] || skip "mpi4py needs Open MPI's ABI"
exits 0 mpiexec -n 2 --report /usr/bin/python3 "$(dirname "$0")/arrays.py"
prints 'done' 'done'
err_matches -E 'GPU memory: [0-9.]+ MiB staged through the host'
