#!/bin/bash
# Messages in GPU memory go on when others hold the whole pinned pool, reach other jobs, and leave no copy in flight
# after a death or a revoke.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"
need_standin
program=$PROGRAMS/gpu_peers

exits 0 env TUTTI_ASYNC_PROGRESS=0 mpiexec -n 14 "$program" stall
prints "done"
exits 0 mpiexec --with-ft ulfm -n 2 "$program" revoke
prints "done"
for transports in shm tcp; do
    exits 0 env TUTTI_TRANSPORTS=$transports TUTTI_INTERFACES=lo mpiexec --with-ft ulfm -n 4 "$program" die
    prints "done"
done
exits 0 mpiexec -n 1 "$program" spawn
prints "done" "done"
