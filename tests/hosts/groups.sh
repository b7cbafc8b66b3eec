#!/bin/bash
# A group spans hosts, shares memory within each, outlives its server, and ends when a member does.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/groups.bash
source "$(dirname "$0")/../launcher/groups.bash"
make_hosts 2
export TUTTI_GROUP_SIZE=4
serve --port 5000

# on_both COMMAND...: starts ranks that alternate between the hosts.
on_both() {
    local rank
    : >out
    for rank in 0 1 2 3; do
        TUTTI_GROUP_RANK=$rank on h$((rank % 2 + 1)) "$@" >>out 2>>err &
        members+=($!)
    done
}

on_both "$PROGRAMS/../examples/world"
all_end 0 0 0 0
prints "processes: 4, hosts: 2"

# The leader has finalized and called _exit before the others need an address.
TUTTI_GROUP_RANK=3 on h1 "$PROGRAMS/finisher" leader >>out 2>>err &
leader=$!
leads() { grep -qsx tutti-leader /proc/"$(pids_on h1 finisher)"/task/*/comm; }
eventually leads
for host in h1 h2 h2; do
    on $host "$PROGRAMS/finisher" leader >>out 2>>err &
    members+=($!)
done
wait $leader || fail "the leader has failed"
touch go
all_end 0 0 0
rm go

on_both "$player" say ready await never
eventually has_lines 4 out
kill -KILL "$(pids_on h2 player | head -n 1)"
all_end 1 1 1 137 && said 3 'has died'

on_both "$player" say ready await go exchange 5 70000
eventually has_lines 4 out
kill "$server" && wait "$server"
touch go
all_end 0 0 0 0
