#!/bin/bash
# A job outlives agents, relays and whole hosts, and the hosts below them go on. The end of mpiexec still ends all.
# shellcheck disable=SC2016 source=tests/survival/lost-hosts.bash
source "$(dirname "$0")/lost-hosts.bash"

make_hosts 6

# Each host starts the next.
begins mpiexec --set fan_out=1 -host h1:1,h2:1,h3:1,h4:2,h5:1,h6:1
meet 0 1 2 3 4 5 6
kill -KILL "$(agent_of h2)"
meet 0 2 3 4 5 6
kill -KILL "$(parent_of "$(agent_of h3)")"
meet 0 3 4 5 6
kill_host h1 h5
meet 3 4 6
ends_with 3 4 6
names_once h1 h2 h3 h5
eventually has_no_job h{1..6}

# The root itself starts a host that cannot call it.
printf '%s\n' 'table inet tests {' 'chain input {' 'type filter hook input priority 0' \
    {'ip saddr 192.0.2.3','ip6 saddr 2001:db8::3'}' tcp flags == syn reject with tcp reset' '}' '}' | nft -f -
begins mpiexec -v --set fan_out=1 -host h1:1,h2:1,h3:1
meet 0 1 2
mentions 'trying h3 from here.*cannot call mpiexec on head'
kill_host h1
meet 1 2
kill -KILL "$(pgrep -P "$job")"
finishes 137
eventually has_no_job h2 h3
nft delete table inet tests

# On its own host, nobody can take the ranks for dead, so they get their SIGTERM. One port does for the root and a rank.
start mpiexec --with-ft ulfm --set fan_out=1 --set ports=7000 -host head:1,h1:1,h2:1 sh -c \
    'trap ": >warned.$TUTTI_RANK" TERM; "$0" never' "$PROGRAMS/outlasts_hosts"
meet 0 1 2
kill -KILL "$job"
finishes 137
eventually test -e warned.0
eventually has_no_job h1 h2
[[ $(echo warned.*) == warned.0 ]] || fail 'a rank that may count as dead has had time to act'
