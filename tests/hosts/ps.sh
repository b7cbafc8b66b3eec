#!/bin/bash
# `tutti ps` across hosts: through a relay, from an agent's host, with a silent host, and with a frozen mpiexec.
# marks: large
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/ps.bash
source "$(dirname "$0")/../launcher/ps.bash"
make_hosts 2

holds "it == []" tutti ps --json || fail "there are jobs before any has started"
behind mpiexec --set fan_out=1 -host head,h1,h2:2 "$stuck" computes gate
eventually states_are 'computing waiting waiting waiting' "$job"
exits 0 tutti ps "$job"
lists '^ +0 +head ' '^ +1 +h1 .* MPI_Recv .* from rank 0$' '^ +3 +h2 .* from rank 2$'
[[ $(awk '$2 == "h2" { print $3 }' out | sort) == "$(on h2 pgrep -x stuck | sort)" ]] || fail "these are not h2's pids"
holds "[(each['job'], each['size'], each['hosts']) for each in it] == [('$job', 4, 3)]" tutti ps --json ||
    fail "head does not list just this job: $(<answer)"

for host in h1 h2; do
    holds "[(each['job'], each['mpiexec']) for each in it] == [('head:$job', {'host': 'head', 'pid': $job})]" \
        on $host "$tree/bin/tutti" ps --json || fail "$host does not list the job: $(<answer)"
done
refuses 1 "runs on head; run .tutti ps $job. there" on h2 "$tree/bin/tutti" ps "head:$job"

agent=$(ps -o ppid= -p "$(pids_on h2 stuck | head -n 1)" | tr -d ' ')
kill -STOP "$agent"
refuses 1 'h2 has not answered within 2 s' timeout 10 tutti ps "$job"
lists '^ +1 +h1 +[0-9]+ .* waiting' '^ +2 +h2 +- +- +- +unknown, last seen waiting .* from rank 1$'
kill -CONT "$agent"
eventually states_are 'computing waiting waiting waiting' "$job"
touch gate
finishes 0
rm gate

# An mpiexec that is stuck without being stopped: it waits for a pipe to be opened, which is to take a rank's output.
behind mpiexec -n 1 -outfile-pattern blocked sh -c 'rm blocked; mkfifo blocked; echo word; touch said; until [ -e gate ]; do sleep 0.05; done'
eventually test -e said
is_unanswered() { ! timeout 10 tutti ps "$job" >out 2>err; }
eventually is_unanswered
says "mpiexec of job $job has not answered within 2 s"
cat blocked >/dev/null
touch gate
finishes 0
