#!/bin/bash
# What a process has sent to another host arrives however it ends after finalizing, and its end is no failure.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
finisher=$PROGRAMS/finisher
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # some communicators are never freed

make_hosts 2

for count in 30 120 180 240; do aside exits 0 mpiexec -host h1,h2:2 -n 3 "$finisher" exit $count 0; done
aside exits 0 mpiexec -host h1:2 -n 2 "$finisher" workers h2:3
aside exits 0 mpiexec -host h1,h2:2 -n 2 "$finisher" subset 2 : -n 1 true
aside refuses 1 'rank 2 on h2 exited without calling MPI_Init' mpiexec -host h1:2,h2 -n 2 "$finisher" subset 3 : -n 1 true
all_held
