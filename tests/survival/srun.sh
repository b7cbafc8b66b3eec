#!/bin/bash
# Fault-tolerant jobs that srun starts, with PMI and with PMIx.
# marks: soak
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/../hosts/slurm.bash"
# shellcheck source=tests/survival/groups.bash
source "$(dirname "$0")/groups.bash"
unset "${!TUTTI_GROUP@}"
[[ -v INSIDE_TEST_HOSTS ]] || exit 1
make_hosts 3
start_slurm

for kind in ${KINDS:-pmi2 pmix}; do
    srun=(timeout 30 srun --quiet -N 3 -n 6 --kill-on-bad-exit=0 --wait=0 "--mpi=$kind")
    exits 0 "${srun[@]}" "$PROGRAMS/heirs" _exit
    said 0 ''
    exits 137 "${srun[@]}" "$PROGRAMS/heirs" exit 0 1 2
    prints {3,4,5}' survives' && named 0 1 2
    exits 0 "${srun[@]}" "$PROGRAMS/witness" exit 0 1 4
    prints {2,3,5}' survives' && named 0 1 4
    exits 8 "${srun[@]}" "$PROGRAMS/witness" abort
    said 1 '' && mentions 'rank 1 on h1: MPI_Abort'
    exits 137 "${srun[@]}" "$PROGRAMS/witness" fatal 0
    said 1 'MPI_Recv failed'
    # shellcheck disable=SC2016
    fails "${srun[@]}" sh -c 'TUTTI_FAULT_TOLERANCE=$((SLURM_PROCID != 4)) exec "$0" exit' "$PROGRAMS/heirs"
    mentions 'rank 0 has it, and rank 4 has not'

    TUTTI_STALL_TIME=1 start "${srun[@]}" sh -c "[ \$SLURM_PROCID = 3 ] && kill -KILL \$\$; exec '$PROGRAMS/heirs' exit"
    eventually grep -q 'rank 0 on h1 has waited 1 s for its launcher' err
    scancel --user root
    wait "$job"
done

# Slurm gives up rank 0's node.
touch go
start timeout 60 srun --quiet -N 3 -n 6 --no-kill --mpi=pmi2 "$PROGRAMS/heirs" exit - 0 1
eventually has_lines 6 out
unplug h1
scontrol update nodename=h1 state=down reason=unplugged
finishes 0
[[ $(grep -c survives out) == 4 ]] || fail "not all others have survived"
named 0 1
