#!/bin/bash
# Under Yama, the ranks of a job keep kernel copy, and the user's other processes gain nothing.
# shellcheck source=tests/hosts/hosts.bash
source "$(dirname "$0")/../hosts/hosts.bash"
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/../hosts/slurm.bash"
# shellcheck source=tests/launcher/doctor.bash
source "$(dirname "$0")/../launcher/doctor.bash"
# shellcheck source=tests/guest/lib.bash
source "$(dirname "$0")/lib.bash"
copied=$PROGRAMS/copied
wrapper=(sh -c '"$@"; exit' -)

# gives 'OUTPUT' open|closed COMMAND...: the job says that, and rank 0's memory is so to another process of its user.
gives() {
    echo "$1, $2: ${*:3}"
    touch hold
    start "${as_user[@]}" "${@:3}"
    chmod a+w pids
    while [[ ! -s pids ]]; do
        kill -0 "$job" 2>/dev/null || fail "the job has ended early"
        sleep 0.2
    done
    local state=closed
    "${as_user[@]}" head -c 0 "/proc/$(<pids)/mem" 2>refusal && state=open
    [[ $state == open ]] || grep -q 'Permission denied' refusal || fail "$(<refusal)"
    rm hold
    finishes 0
    prints "$1"
    [[ $state == "$2" ]] || fail "the rank's memory is $state to a process outside the job"
}

ip link set lo up
sysctl -q kernel.yama.ptrace_scope=1
gives 'kernel copy' closed mpiexec -n 2 "$copied"
gives 'kernel copy' closed mpiexec -n 2 "${wrapper[@]}" "${wrapper[@]}" "$copied"
gives 'kernel copy' open mpiexec -n 2 "$copied" open
gives 'no kernel copy' open mpiexec -n 2 --set kernel_copy=false "${wrapper[@]}" "$copied" open
gives 'kernel copy' closed mpiexec.mpich -n 2 "${wrapper[@]}" "$copied"
gives 'kernel copy' closed mpirun.openmpi --host localhost:2 --bind-to none -n 2 "$copied"
# The members of a group have no ancestor of their own.
# shellcheck disable=SC2016
gives 'no kernel copy' closed env TUTTI_GROUP=yama TUTTI_GROUP_SIZE=2 sh -c '"$0" & "$0" && wait $!' "$copied"

# An orphan's new parent is the ancestor of other processes too. A rank that cannot see its agent names nobody.
# shellcheck disable=SC2016
gives 'no kernel copy' closed mpiexec.mpich -n 2 sh -c \
    '(sh -c "until grep -q \"^PPid:.1\$\" /proc/\$\$/status; do sleep 0.1; done; exec \"\$0\"" "$0" &) | cat' "$copied"
exits 0 mpiexec -n 2 unshare --pid --fork "$copied"
prints 'no kernel copy'

exits 0 "${as_user[@]}" tutti doctor -n 2
finds ok 'kernel copy' works

sysctl -q kernel.yama.ptrace_scope=2
gives 'no kernel copy' closed mpiexec -n 2 "$copied"
exits 0 "${as_user[@]}" mpiexec -n 2 "$PROGRAMS/shared_heap" one # Yama does not guard /proc/PID/fd
exits 0 "${as_user[@]}" tutti doctor -n 2
finds warning 'kernel copy' 'ptrace_scope is 2.*sysctl kernel.yama.ptrace_scope=1'

# The test hosts' only user is root, who is bound by Yama once it lacks this capability.
sysctl -q kernel.yama.ptrace_scope=1
modprobe --all bridge veth
make_hosts 1
start_slurm
for kind in pmi2 pmix; do
    exits 0 srun --quiet -n 2 --mpi=$kind setpriv --bounding-set -sys_ptrace "${wrapper[@]}" "$copied"
    prints 'kernel copy'
done
