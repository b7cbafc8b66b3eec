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

rm go
on_hosts 3 "$PROGRAMS/heirs" exit - 0 3
eventually has_lines 6 out
pids_on h2 heirs | xargs kill -STOP
pids_on h1 heirs | xargs kill -KILL
sleep 25
{ pids_on h2 heirs && pgrep -x nsenter; } | xargs kill -CONT # nsenter stops with its child
touch go
all_end 0 0 0 0 137 137 && named 0 3
