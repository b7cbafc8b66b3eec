#!/bin/bash
# The leader's host falls silent: its members end, and the others go on. Of two hosts, the server's witness decides.
# A member that is only stopped for as long is not given up.
# marks: soak
# seconds: 150
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/survival/groups.bash
source "$(dirname "$0")/groups.bash"
[[ -v INSIDE_TEST_HOSTS ]] || exit 1
make_hosts 3
serve --port 4000
touch go

for count in ${COUNTS:-3 2}; do
    on_hosts "$count" "$PROGRAMS/heirs" exit - 0 "$count"
    eventually has_lines $((2 * count)) out
    unplug h1
    # shellcheck disable=SC2046
    all_end $(yes 0 | head -n $((2 * count - 2))) 1 1
    named 0 "$count" && said 1 'nor do enough other hosts for the ranks on h1'
    replug h1
done

# Equal sides that both reach the witness both go on, and each finishes as if the other had died.
# shellcheck disable=SC2016
on_hosts 2 sh -c 'other=$((1 - TUTTI_GROUP_RANK % 2)); exec "$0" exit - $other $((other + 2))' "$PROGRAMS/heirs"
eventually has_lines 4 out
firewall h1 'ip saddr 192.0.2.2 drop'
firewall h2 'ip saddr 192.0.2.1 drop'
all_end 0 0 0 0 && named 0 1 2 3
firewall h1 && firewall h2

rm go
on_hosts 3 "$PROGRAMS/heirs" exit - 0 3
eventually has_lines 6 out
pids_on h2 heirs | xargs kill -STOP
pids_on h1 heirs | xargs kill -KILL
sleep 25
{ pids_on h2 heirs && pgrep -x nsenter; } | xargs kill -CONT # nsenter stops with its child
touch go
all_end 0 0 0 0 137 137 && named 0 3
