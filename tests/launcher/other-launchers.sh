#!/bin/bash
# Jobs on one host under MPICH's Hydra and Open MPI's mpirun, and launchers that cannot be joined.
# marks: large
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/ps.bash
source "$(dirname "$0")/ps.bash"

actor=$PROGRAMS/actor
lodger=$PROGRAMS/lodger

PMI_RANK=0 PMI_SIZE=2 refuses 1 'PMI_FD=0 .* no socket' env PMI_FD=0 "$actor"
PMI_FD=0 PMI_SIZE=2 refuses 1 "PMI_RANK is '2', but must be a number from 0 to 1" env PMI_RANK=2 "$actor"
PMI_ID=0 refuses 1 'PMI_PORT=nonsense .* HOST:NUMBER' env PMI_PORT=nonsense "$actor"
SLURM_STEP_NUM_TASKS=1 PMI_ID=1 refuses 1 'PMI_PORT=nonsense' env PMI_PORT=nonsense "$actor"
mkdir broken && touch broken/libpmix.so.2
PMIX_NAMESPACE=job PMIX_RANK=0 LD_LIBRARY_PATH=broken refuses 1 "libpmix.so.2.* Install PMIx's library" "$actor"

hash mpiexec.mpich mpirun.openmpi || skip "this needs mpich and openmpi-bin"
mpirun=(mpirun.openmpi --allow-run-as-root --host localhost:5 --bind-to none)

# on_one_host LAUNCHER...
on_one_host() {
    exits 0 "$@" -n 1 "$lodger" facts : -n 2 tutti exec "$lodger" facts
    prints '0 of 3 app 0 universe 5 sharers 3' {1,2}' of 3 app 1 universe 5 sharers 3'
    exits 0 "$@" -n 1 "$lodger" facts
    prints '0 of 1 app 0 universe 5 sharers 1'
    exits 0 "$@" -n 2 "$lodger" names
    prints here

    # Its child is alone also in a session of its own, and once its parent has gone.
    exits 0 "$@" -n 2 "$actor" 1 system "setsid -w '$actor' && ( (sleep 0.1 && exec '$actor') & ) | cat"
    prints {0,1}' of 2' '0 of '{1,1}

    TUTTI_STALL_TIME=1 start "$@" -n 2 "$stuck" computes "$PWD/gate"
    eventually grep -q '^tutti: rank 1 on .* has waited 1 s in MPI_' err
    eventually states_are 'computing waiting' "$(pgrep -nf "^$stuck computes $PWD/gate")"
    touch gate
    finishes 0
    rm gate
}

on_one_host mpiexec.mpich -usize 5
on_one_host "${mpirun[@]}"

exits 0 timeout 30 "${mpirun[@]}" -n 2 sh -c "'$actor' && ! '$actor'"
prints {0,1}' of 2'
err_matches -E 'PMIx serves one MPI program for each rank'

refuses 7 'rank 1 on .*: MPI_Abort .* code 7' mpiexec.mpich -n 3 "$actor" 1 abort 7
refuses 3 'rank 1 on .*: exited with status 3 without calling MPI_Finalize' mpiexec.mpich -n 3 "$actor" 1 exit 3
exits 0 mpiexec.mpich -n 2 "$actor" 0 system "mpiexec.mpich -n 2 '$actor' </dev/null"
prints {0,1}' of 2' {0,1}' of 2'
# A child is alone also if it may not read the rank's descriptors, which root may only with this capability.
((EUID)) || unprivileged='setpriv --bounding-set -sys_ptrace'
exits 0 mpiexec.mpich -n 2 "$actor" 0 undumpable-system "${unprivileged-} '$actor'"
prints {0,1}' of 2' '0 of 1'
exits 1 mpiexec.mpich -n 2 sh -c "'$actor' && '$actor'"
err_matches -E 'serves one MPI program for each rank'
