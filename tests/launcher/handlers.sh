#!/bin/bash
# A signal handler may ask for its rank at any moment, and may report a crash inside a call and abort.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

refuses 42 'rank 1 .* MPI_Abort was called with error code 42' mpiexec -n 2 "$PROGRAMS/handler" crash
prints 'rank 1 of MPI_COMM_WORLD caught 11'
[[ $(<log) == unflushed ]] || fail "the abort has not flushed a file"
exits 0 mpiexec -n 1 "$PROGRAMS/handler" timer
