#!/bin/bash
# Signals reach every rank, and no process survives the job, however it ends.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

cat >rank <<'END'
#!/bin/bash
for signal in "$@"; do trap "echo $signal" "$signal"; done
echo $$ >>pids
while :; do read -r -t 0.05 <>silence; done
END
chmod +x rank
mkfifo silence

start mpiexec -n 2 ./rank USR1 USR2 INT
eventually has_lines 2 pids
count=0
for signal in USR1 USR2 INT; do
    kill -s $signal "$job"
    eventually has_lines $((count += 2)) out
done
prints USR1 USR1 USR2 USR2 INT INT
echo "$job" >>pids
kill -TSTP "$job"
eventually all_are T
kill -CONT "$job"
eventually all_are '[RS]'
kill -INT "$job"
finishes 130
says 'killed after signal 2'
all_are Z || fail "a rank has survived the second interrupt"

start mpiexec -n 3 ./rank
eventually has_lines 3 pids
kill -TERM "$job"
finishes 143
says 'ended by signal 15'

# One rank's death by the signal leaves another the time to save its work.
start mpiexec -n 2 bash -c '((TUTTI_RANK)) && trap "sleep 0.2; echo saved; exit" TERM; sleep 100 & echo $! >>pids; wait'
eventually has_lines 2 pids
kill -TERM "$job"
finishes 143
prints saved

# Output that nobody reads does not keep a signal from ending the job.
exec 3<>silence
start sh -c 'exec mpiexec -n 1 sh -c "head -c 100000 /dev/zero; echo \$\$ >>pids; exec yes" >silence'
eventually has_lines 1 pids
kill -TERM "$job"
finishes 143

family='sleep 100 & echo $! >>pids; echo $$ >>pids; echo $PPID >agent'
for victims in root agent both; do
    start mpiexec -n 2 sh -c "$family; echo; wait"
    eventually has_lines 2 out
    case $victims in
    root) kill -KILL "$job" ;;
    agent) kill -KILL "$(<agent)" ;;
    both) kill -STOP "$job" && kill -KILL "$(<agent)" "$job" ;;
    esac
    cat agent >>pids
    eventually all_are Z
    [[ $victims != agent ]] || { finishes 1 && says 'agent on .* has died'; }
done

start mpiexec -n 2 sh -c "setsid $family; until [ -e fail ]; do sleep 0.05; done; exit 3"
eventually has_lines 4 pids
touch fail
finishes 3
all_are Z || fail "a process that left its rank's group has survived a failed job"
