#!/bin/bash
# Signals reach ranks on other hosts, and no process survives the job, whichever part of it dies.
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 2
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # these programs end in the middle of their work

start_job() {
    start mpiexec -host h1,h2 -n 4 "$player" ring say ready await go ring
    eventually has_lines 4 out
    pgrep -x player >pids
}

refuses 139 'rank 3 on h2 was killed by signal 11' mpiexec -host h1,h2 -n 4 "$PROGRAMS/actor" 3 raise 11
refuses 7 'rank 2 on h2 ended the job' mpiexec -host h1,h2 -n 4 "$PROGRAMS/actor" 2 abort 7

exits 3 mpiexec -host h1,h2 -n 2 "$PROGRAMS/tidy" abort
prints ready ready cleaned cleaned

# Both sides of a lost connection clean up.
rm clean.*
start mpiexec -host h1,h2 -n 2 "$PROGRAMS/tidy" pause
eventually has_lines 2 out
kill -KILL "$(pgrep -P "$job" -f 'ssh.* h2 ')"
finishes 1
mentions h2
eventually test -e clean.0 -a -e clean.1
eventually nothing_runs

echo 'echo plain' >plain
chmod +x plain
exits 0 mpiexec -host h1,h2 -n 2 ./plain
prints plain plain

start_job
kill -TERM "$job"
finishes 143
eventually nothing_runs

start_job
kill -KILL "$job"
finishes 137
eventually nothing_runs

start_job
kill -KILL "$(agent_on h2)"
finishes 1
mentions h2
eventually nothing_runs

start_job
echo "$job" >>pids
kill -TSTP "$job"
eventually all_are T
touch go
kill -CONT "$job"
finishes 0

# A job that fails does not wait for an agent that was named as silent before.
rm go
TUTTI_STALL_TIME=1 start_job
kill -STOP "$(agent_on h2)"
eventually grep -q 'the agent on h2 does not answer' err
kill -KILL "$(pids_on h1 player | head -n 1)"
eventually grep -q 'on h1 was killed by signal 9' err
finishes 137
eventually nothing_runs
