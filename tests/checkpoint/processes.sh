#!/bin/bash
# Restored processes, whose old pids are taken, are the job's like any others: with their scripts, descriptors, CPUs,
# signals, statuses and leftovers.
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
export TMPDIR=$PWD
ip link set lo up

players() { pgrep -x player; }
restarts() {
    start tutti restart saved -v "$@"
    eventually has_rejoined
}

# After the program, the script tells of itself, and does what the file `last` says.
cat >script <<'END'
#!/bin/bash
exec 8<>"deleted.$TUTTI_RANK" 9>"lock.$TUTTI_RANK"
echo kept >"deleted.$TUTTI_RANK" && rm "deleted.$TUTTI_RANK" && flock 9
((TUTTI_RANK != 0)) || read -r _ <&5
trap 'echo signalled' USR1
(trap '' USR1 && exec "$@") | (trap '' USR1 && exec cat) &
until wait; do :; done
read -r own _ </proc/self/stat
echo "$((own == $$)) $(cat <&8) $(flock -n "lock.$TUTTI_RANK" true || echo locked)" >&2
((TUTTI_RANK != 0)) || cat <&5
echo "to a pipe" >&3
echo "to a file" >&4
source ./last
END
chmod +x script
: >last
printf '%s\n' before after >input

# The ranks inherit files, a pipe, a socket, a terminal and a locked file.
inherits='import fcntl, os, socket, sys
ends = socket.socketpair()
terminal = os.openpty()
lock = os.open("job.lock", os.O_RDWR | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
if os.fork() == 0:
    sys.exit(ends[0].close() or ends[1].recv(1) or 0)
for number, descriptor in enumerate([ends[0].fileno(), terminal[1], lock], 20):
    os.dup2(descriptor, number)
os.execvp(sys.argv[1], sys.argv[1:])'
plays python3 -c "$inherits" mpiexec -n 4 ./script "$player" 3> >(cat >piped.0) 4>log.0 5<input
old=$(players)
stop_into saved
eventually nothing_runs
squatters=()
for pid in $old; do
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    sleep 100 &
    squatters+=($!)
done
[[ ${squatters[*]} == "${old//$'\n'/ }" ]] || fail "the old pids are not taken"

cpu=$(taskset -cp $$ | grep -oE '[0-9]+$')
restarts --cpu-set "$cpu" 3> >(cat >piped.1) 4>>log.1
for pid in $(players); do
    [[ $(grep -h Cpus_allowed_list /proc/"$pid"/task/*/status | sort -u) == *$'\t'$cpu ]] || fail "a thread is not bound"
    tutti ps "$job" | grep -qw "$pid" || fail "tutti ps does not list process $pid"
done
save_into saved
kill -USR1 "$job"
are_signalled() { (($(grep -c signalled out) == 4)); }
eventually are_signalled
touch go
finishes 0
[[ $(grep -c finished out),$(grep -cx '1 kept locked' err) == 4,4 ]] || fail "not all is as it was"
[[ $(grep -xE 'before|after' out) == after ]] || fail "the inherited input is not read on where it was"
eventually has_lines 4 piped.1
has_lines 4 log.1 || fail "the new file has not taken the place of the old"
nothing_runs || fail "something has outlived the job"

# From the second checkpoint: a leftover is waited for, and a detached process lives on.
cat >last <<'END'
((TUTTI_RANK != 0)) || { until [[ -e end ]]; do :; done && echo late; } &
((TUTTI_RANK != 1)) || exec setsid tail -f /dev/null &>/dev/null 3>&- &
END
restarts 3> >(cat >/dev/null)
has_only_leftovers() { [[ $(pgrep -cx script),$(pgrep -cx tail) == 1,1 ]]; }
eventually has_only_leftovers
touch end
finishes 0
has_lines 8 log.1 || fail "the file is not appended to"
grep -qx late out || fail "the leftover was not waited for"
kill "$(pgrep -x tail)" || fail "the detached process has not lived on"
eventually nothing_runs

rm go
: >last
restarts
kill -SEGV "$(pgrep -nx player)"
wait "$job" && fail "the job has not failed"
err_matches -E 'rank [0-3]' 'take_step|main'
nothing_runs || fail "something has outlived the failed job"

restarts
kill -KILL "$(pgrep -P "$job")"
wait "$job"
eventually nothing_runs
kill "${squatters[@]}" || fail "a process with an old pid was harmed"
