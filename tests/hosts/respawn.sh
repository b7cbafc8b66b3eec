#!/bin/bash
# The replacements of dead ranks get their slots, and none goes to a host that is lost, be it that of rank 0.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

has_started() { [[ $(grep -c '^started' out) == "$1" ]]; }
has_new_rank() { pids_on "$1" respawn | grep -qvxFf old; }
runs() { [[ $(pids_on "$1" respawn | wc -l) == "$2" ]]; }
agent_of() { ps -o ppid= -p "$(pids_on "$1" respawn | head -n 1)" | tr -d ' '; }

make_hosts 3
start mpiexec --with-ft ulfm --timeout 40 -host h1:1,h2:2,h3:2 -n 3 "$PROGRAMS/respawn" 0 finish
eventually has_started 3

pids_on h2 respawn >old
kill -KILL "$(head -n 1 old)"
eventually has_new_rank h2
runs h3 0 || fail "the slot of the dead rank was not used"

kill -KILL "$(agent_of h1)"
eventually runs h1 0
touch finish
finishes 0
! grep -q 'SEED=' err || fail "a check has failed"
! grep -q '^survived on h1' out || fail "the lost host was used"
[[ $(grep -c '^survived' out) == 3 ]] || fail "not three members at the end"
