#!/bin/bash
# Another user can neither join nor read a job, nor pose as its launcher, its server, a published name or a group.
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/neighbour.bash
source "$(dirname "$0")/neighbour.bash"
# shellcheck source=tests/launcher/groups.bash
source "$(dirname "$0")/../launcher/groups.bash"
group=$TUTTI_GROUP
unset TUTTI_GROUP

# hides SECRET...: none is in the file seen.
hides() {
    local secret
    grep -qa player seen || fail "the neighbour has not seen the job"
    for secret; do ! grep -qaF -- "$secret" seen || fail "the neighbour can read $secret"; done
}

# secrets_of PORT_FILE: the name, its key, and the halves of the job's id in both byte orders.
secrets_of() {
    cat "$1"
    port_field "$1" 48 64
    for start in 24 32; do
        port_field "$1" $start $((start + 8))
        port_field "$1" $start $((start + 8)) | fold -w 2 | tac | paste -sd ''
    done
}

# A running job's sockets, with a rank that has yet to join.
start mpiexec --set ports=5000-5000 -n 1 "$player" publish service await go ring : \
    -n 1 sh -c 'echo $TUTTI_AGENT >agent; until [ -e go ]; do sleep 0.01; done; exec "$0" ring say met' "$player"
eventually test -s service -a -s agent
neighbour calls 'tutti-[0-9a-f]{32}' tutti-ps- tutti-checkpoint- tutti-peer- tutti-name-
neighbour forges_proof 5000 "$(identity_in service)"
"${as_neighbour[@]}" TUTTI_AGENT="$(<agent)" /run/public/player ring 2>refusal && fail "the neighbour has joined"
grep -q 'same user' refusal || fail "the neighbour is told: $(<refusal)"
"${as_neighbour[@]}" /run/public/player lookup service 2>refusal && fail "the neighbour has found the name"
grep -q 'nobody .* has published' refusal || fail "the neighbour is told: $(<refusal)"
"${as_neighbour[@]}" tutti ps --json >listed || fail "the neighbour cannot run tutti ps"
! grep -q player listed || fail "the neighbour sees the job"
touch go
finishes 0
prints met
rm go service

# A group, while it gathers and while its members fetch their shared memory.
export TUTTI_GROUP_SIZE=3
member TUTTI_GROUP="$group" TUTTI_GROUP_RANK=0 "$player" ring publish service
eventually has_socket tutti-group-
neighbour calls tutti-group-
"${as_neighbour[@]}" TUTTI_GROUP="$group" TUTTI_GROUP_SIZE=1 /run/public/player ring || fail "the groups have met"
member TUTTI_GROUP="$group" "$player" ring
echo $! >pids
has_joined() { (($(grep -c @tutti-group- /proc/net/unix) == 2)) && all_are S; }
eventually has_joined
kill -STOP "$(<pids)"
member TUTTI_GROUP="$group" "$player" ring
eventually has_socket tutti-segment-
neighbour calls tutti-segment-
neighbour looks >seen
kill -CONT "$(<pids)"
all_end 0 0 0
mapfile -t secrets < <(secrets_of service)
hides "${secrets[@]}"
unset TUTTI_GROUP_SIZE
rm service

# Sockets that the neighbour has taken first.
neighbour_stays poses name service
fails "$player" lookup service
mentions "another user .* 'service'"
fails "$player" publish service
mentions "another user .* 'service'"
neighbour_leaves
neighbour_stays poses group "$group"
fails env TUTTI_GROUP="$group" TUTTI_GROUP_SIZE=2 "$player" ring
mentions 'another user holds'
neighbour_leaves
neighbour_stays poses agent tutti-gone
fails env TUTTI_AGENT=tutti-gone:0 "$player" ring
mentions 'Permission denied' 'same user'
neighbour_leaves

# A server, and a job on several hosts that uses it. What mpiexec passes on shows in no command line.
serve --port 6000
uri=$(<uri) && key=${uri#*//} && key=${key%@*}
"${as_neighbour[@]}" cat uri 2>/dev/null && fail "the neighbour can read the server's address"
neighbour forges_proof 6000 none
start env TUTTI_SERVER="$uri" mpiexec -host head,h1,h2 -n 3 "$player" publish service ring say met await go
eventually has_lines 3 out
neighbour looks >seen
touch go
finishes 0
mapfile -t secrets < <(secrets_of service)
hides "$key" "${secrets[@]}"

# The neighbour's own server, at the port of one that has ended.
kill "$server" && wait "$server"
"${as_neighbour[@]}" tutti server --port 6000 >theirs &
eventually test -s theirs
fails "$player" lookup service
mentions 'has another key'
unset TUTTI_SERVER

# Both hosts have one address, where the neighbour on h1 could take a call for h2 and relay it.
for host in h1 h2; do
    printf '%s\n' 'link add name docker0 up type bridge' 'address add 203.0.113.1/24 dev docker0' | ip -netns $host -batch -
done
HOST=h1 neighbour_stays overhears 203.0.113.1 5000 6000
on h2 tutti server --port 6000 >reported &
eventually test -s reported
on h2 env TUTTI_PORTS=5000-5000 "$PROGRAMS/guest" open=port accept merge &
acceptor=$!
exits 0 on h1 "$PROGRAMS/guest" connect=port merge
wait $acceptor || fail "the acceptor has failed"
exits 0 on h1 env TUTTI_SERVER="$(sed 's/@/@203.0.113.1,/' reported)" "$player" publish service
neighbour_leaves
[[ $(<neighbour) == ready ]] || fail "the neighbour was $(tail -n 1 neighbour)"
