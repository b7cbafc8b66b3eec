#!/bin/bash
# `tutti ps` on one host. Other tests' jobs may be running, so this looks only for its own.
# marks: portable
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/ps.bash
source "$(dirname "$0")/ps.bash"
trap 'touch gate; jobs -p | xargs -r kill -KILL' EXIT

refuses 1 "no job 'nonsense'" tutti ps nonsense
refuses 1 "no job '$$'" tutti ps $$
refuses 1 "but not '--yaml'" tutti ps --yaml
refuses 1 "but not '2'" tutti ps 1 2

# Rank 0 sleeps outside MPI, and each other waits for the one before. Rank 2 is the child of a script.
behind mpiexec -n 2 "$stuck" computes gate : sh -c "'$stuck' computes gate; true"
eventually states_are 'computing waiting waiting' "$job"
line=$(grep -n 'the line to be named' "$SOURCE/tests/launcher/programs/stuck.c" | cut -d: -f1)
exits 0 tutti ps
lists "^$job +3 +1 +[0-9.]+s +running +mpiexec +.*stuck computes gate"
exits 0 tutti ps "$job"
lists "^ +0 +$HOSTNAME +[0-9]+ +[0-9.]+s +[1-9][0-9.]*M +computing$" \
    "^ +2 .* waiting [0-9.]+s in MPI_Recv at stuck.c:$line for a message with tag 0 on MPI_COMM_WORLD from rank 1$"
awk 'NR > 1 { print $3 }' out >pids
[[ $(xargs -I{} cat /proc/{}/comm <pids | xargs) == 'stuck stuck stuck' && $(sort -u pids | wc -l) == 3 ]] ||
    fail "these are not the ranks' pids"
eventually holds "it['ranks'][1]['wait']['seconds'] > 1 and it['ranks'][1]['wait']['peer'] == 0" tutti ps "$job" --json

kill -STOP "$(head -n 1 pids)"
eventually states_are 'stopped waiting waiting' "$job"
kill -CONT "$(head -n 1 pids)"

kill -TSTP "$job"
eventually holds "[each['state'] for each in it if each['job'] == '$job'] == ['suspended']" tutti ps --json
refuses 1 "job $job is suspended" timeout 10 tutti ps "$job"
kill -CONT "$job"

# asks_as UID THEN: connects to this job's mpiexec as that user, and goes on with the Python statement.
asks_as() {
    local inodes name
    inodes=$(readlink /proc/"$job"/fd/* | sed -n 's/^socket:\[\(.*\)]$/ \1 @tutti-ps-/p')
    name=$(grep -m 1 -F "$inodes" /proc/net/unix | sed 's/.*@//')
    python3 -c "import os, socket, subprocess, sys; os.setuid($1)
root = socket.socket(socket.AF_UNIX); root.connect('\0$name'); $2"
}
asks_as $UID "sys.exit(not root.recv(1))" || fail "the owner got no answer"
asks_as $UID "sys.exit(subprocess.call(['tutti', 'ps', '$job']))" >out || fail "an asker that does not read is in the way"
if ((UID == 0)); then
    asks_as 65534 "sys.exit(len(root.recv(1)))" || fail "another user got an answer"
    cp "$tree/bin/tutti" . && chmod a+rx . tutti
    stranger=(setpriv --reuid 65534 --regid 65534 --clear-groups ./tutti)
    holds "not any(each['job'] == '$job' for each in it)" "${stranger[@]}" ps --json || fail "another user sees the job"
    refuses 1 "no job '$job'" "${stranger[@]}" ps "$job"
fi
touch gate
finishes 0
refuses 1 "no job '$job'" tutti ps "$job"
rm gate

# Any bytes in a command, a rank that has ended, and one that is busy.
behind mpiexec true : sh -c 'until [ -e gate ]; do :; done' $'"\\\n\e\xff\xed\xa0\x80\xc3\xa9\xf0\x9f\x8e\xbb'
eventually states_are 'ended computing' "$job"
eventually holds "it['ranks'][1]['cpu_seconds'] > 0.02 and it['ranks'][0]['pid'] is None" tutti ps --json "$job"
holds "it['command'].endswith('\"\\\\\\n\\x1b' + 4 * '\\ufffd' + '\\xe9\\U0001f3bb')" tutti ps --json "$job" ||
    fail "the command is wrongly escaped: $(<answer)"
exits 0 tutti ps
lists "^$job .* done \"\\\\[?]{6}[^?]+$"
touch gate
finishes 0
rm gate

# The record stays current after an interrupt that the ranks outlive.
behind mpiexec sh -c 'trap "exit 0" TERM; touch ready0; sleep 60 & wait' : \
    sh -c 'trap "" TERM; touch ready1; until [ -e gate ]; do sleep 0.05; done'
eventually test -e ready0 -a -e ready1
kill -TERM "$job"
eventually states_are 'ended computing' "$job"
touch gate
wait "$job"
rm gate

behind mpiexec -n 1 "$PROGRAMS/spawner" 2 - "$PROGRAMS/spawner" leave "until [ -e gate ]; do sleep 0.05; done # $$."
eventually holds "[each['size'] for each in it if each['spawned'] and each['command'].endswith(' $$.')] == [2]" tutti ps --json
spawned=$(grep -F " $$." answer | grep -F '"spawned": true' | cut -d '"' -f 4)
eventually states_are 'computing computing' "$spawned"
touch gate
finishes 0
rm gate

# With no launcher: a group, and two processes that are each alone.
members=()
for rank in 0 1; do
    behind env TUTTI_GROUP="ps-$$" TUTTI_GROUP_SIZE=2 TUTTI_GROUP_RANK=$rank "$stuck" computes gate
    members+=("$job")
done
behind "$stuck" polls gate
polling=$job
behind "$stuck" threads gate
eventually states_are 'computing waiting' "${members[1]}"
holds "it['job'] == '${members[0]}' and it['ranks'][1]['pid'] == ${members[1]} and it['mpiexec'] is None" \
    tutti ps --json "${members[1]}" || fail "the group is not one job: $(<answer)"
eventually states_are waiting "$job"
eventually states_are polling "$polling"
exits 0 tutti ps
lists "^${members[0]} +2 +1 .* none +.*stuck computes gate$" "^$job +1 +1 .* none " "^$polling +1 +1 "
! grep -q "^${members[1]} " out || fail "the group is listed twice"
touch gate
for job in "${members[@]}" "$polling" "$job"; do finishes 0; done

# The ps record counts as a file, and a process that may write none still runs.
(ulimit -f 0 && exec "$stuck" computes gate >/dev/null) || fail "ulimit -f 0 stops a process that is alone"
