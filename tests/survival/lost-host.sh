#!/bin/bash
# After the loss of a host, mpiexec waits for no answer from there: to input, to a stop, or to its proof of a deadlock.
# shellcheck disable=SC2016 source=tests/hosts/hosts.bash
source "$SOURCE/tests/hosts/hosts.bash"
# shellcheck source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"
make_hosts 3

mkfifo input
exec 3<>input
start sh -c 'exec mpiexec --with-ft ulfm --stdin all -host h1,h2,h3:2 -n 4 sh -c "$1" "$0" <input' "$PROGRAMS/witness" \
    'for turn in 1 2 3; do read -r line; echo "$line"; done; exec "$0" deadlock 2 3'
echo one >&3
eventually has_lines 4 out
pids_on h3 mpiexec >pids
kill -STOP "$(<pids)"
echo two >&3
eventually has_lines 6 out
kill -KILL "$(<pids)"
eventually grep -q 'rank 3 on h3 was lost' err

kill -TSTP "$job"
eventually is_in_state T "$job"
kill -CONT "$job"
echo three >&3
finishes 35
prints one one one one two two three three
names_dead 2 3
err_matches -E 'lost h3' 'deadlock: every rank waits' 'cycle: 0 -> 1 -> 0'

# The jobs that were spawned from a lost host are dead to all, and so are those that they have spawned.
start mpiexec --with-ft ulfm --timeout 30 -host h1:4,h2:1 -n 1 "$PROGRAMS/witness" line h2 h1 h1
eventually has_lines 4 out
pids_on h2 'mpiexec|witness' >pids
xargs kill -KILL <pids
finishes 0
err_matches -F 'the jobs that were spawned from h2 have died with it'
