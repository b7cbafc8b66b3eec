#!/bin/bash
# The link shows nothing of a server's names, or of a group, and what is changed on it ends the connection.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/groups.bash
source "$(dirname "$0")/../launcher/groups.bash"
make_hosts 2
export TUTTI_GROUP=secret-group TUTTI_GROUP_SIZE=2

# meets SETTING: a group with that setting publishes a port.
meets() {
    local host
    for host in h1 h2; do
        TUTTI_ENCRYPT=$1 on $host "$player" ring publish secret-name ring >>out 2>>err &
        members+=($!)
    done
    all_end 0 0
}

TUTTI_ENCRYPT=false serve --address head
watched meets false
shows secret-group secret-name "$(<secret-name)"
watched meets true
hides secret- "$(<secret-name)"
kill "$server" && wait "$server"

# Only the server encrypts, so the group is one process.
serve --address 192.0.2.$HEAD_NUMBER --port 5000 2>server-errors
export TUTTI_GROUP_SIZE=1
TUTTI_ENCRYPT=false watched exits 0 on h1 "$player" publish secret-name
hides secret- "$(<secret-name)"

# relayed FAULT SIDE
relayed() {
    : >server-errors
    TUTTI_SERVER=$(sed "s/5000$/$(tap relay 5000 "$@")/" uri) exits 1 on h1 "$player" publish name
}
relayed change callee
mentions 'connection to the server has ended: .*failed authentication'
relayed replay callee
mentions 'connection to the server has ended: .*failed authentication'
relayed cut callee
mentions 'cut off in the middle'
for fault in change replay; do
    relayed $fault caller
    grep -qa "connection with 192.0.2.$HEAD_NUMBER .*failed authentication" server-errors || fail "the server is silent"
done
exits 0 on h1 "$player" publish name
