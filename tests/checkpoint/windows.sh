#!/bin/bash
# Windows and open files through dry runs, failed checkpoints and restarts, also those that part their ranks.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
need_criu
make_hosts 2
RANDOM=${SEED:-1}

is_under_way() { grep -q counting out; }

# Threads work in the windows all the time.
start mpiexec -n 3 "$PROGRAMS/sharers" threads
eventually is_under_way
for ((i = 0; i < 2 * ${SCALE:-1}; i++)); do
    saves --dry-run "$job"
done
mkdir full && mount -t tmpfs -o size=256k none full
! tutti checkpoint "$job" full/saved >said 2>&1 || fail "a job fits a full disk"
umount -l full
grep -qiE 'space|full' said || fail "a full disk is not named: $(<said)"
saves --stop "$job" saved
finishes 75
(($(find saved/tutti-*/host-0 -name '[0-9]*' | wc -l) <= 12)) || fail "some memory is saved more than once"
! grep -rqE 'tutti-(window|heap)' saved/tutti-*/rank-*/*.img || fail "a rank's image has shared memory"
refuses 1 'ranks 0, 1, 2 share' tutti restart saved -host h1:2,h2:1
touch end
exits 0 tutti restart saved -host h1:3
prints shared
rm -r end saved

# The agent answers while a thread does not stop. Then the ranks are continued, as by Slurm, while they lack the memory.
wrap_criu
start mpiexec -n 2 "$PROGRAMS/sharers" threads unruly
eventually is_under_way
first=$(pid_of_rank 0) second=$(pid_of_rank 1)
echo "kill -CONT $first $second; sleep 0.2" >before-dump
eventually pgrep -P "$first" >child
ask "$job" saved
eventually grep -q 'State:.T' "/proc/$first/status"
[[ $(pid_of_rank 1) == "$second" ]] || fail "the agent does not answer"
kill -KILL "$(<child)"
is_answered 0
saves --stop "$job" saved
finishes 75
unset TUTTI_CRIU
touch end
exits 0 tutti restart saved
prints shared
rm -r end saved

# The members of mapped windows are parted in the middle of their epochs.
for ((i = 0; i < ${SCALE:-1}; i++)); do
    rm -f end
    start mpiexec -n 3 "$PROGRAMS/sharers"
    eventually is_under_way
    sleep "0.0$((RANDOM % 100))"
    saves --stop --replace "$job" saved
    finishes 75
    start tutti restart saved -host h1:2,h2:1
    eventually tutti checkpoint --dry-run "$job"
    touch end
    finishes 0
    grep -q "rank . is on another host, where a restart may have put it" out || fail "ranks share memory across hosts"
done
