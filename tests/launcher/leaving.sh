#!/bin/bash
# A process that has finalized has lost nothing and has not failed, and one that nobody needs may stay out of MPI.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
finisher=$PROGRAMS/finisher
export TUTTI_INTERFACES=lo
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # some communicators are never freed

for transports in shm,tcp tcp; do
    export TUTTI_TRANSPORTS=$transports
    aside exits 0 mpiexec -n 3 "$finisher" exit 200 3
    aside exits 0 mpiexec -n 2 "$finisher" turns
    aside exits 0 mpiexec -n 2 "$finisher" buffers
    aside exits 0 mpiexec -n 2 "$finisher" workers
    aside exits 0 "$finisher" joined
    aside exits 0 mpiexec -n 2 "$finisher" subset 2 : -n 1 true
    aside refuses 1 'rank 2 on .* exited without calling MPI_Init' mpiexec -n 2 "$finisher" subset 3 : -n 1 true
    aside refuses 1 'rank 0 on .* exited without calling MPI_Init' mpiexec -n 1 sleep 0.5 : -n 3 "$finisher" subset 4
    aside exits 35 mpiexec -n 2 "$finisher" subset 2 stuck : -n 1 true
done
all_held
