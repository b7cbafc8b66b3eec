#!/bin/bash
# A fault-tolerant group on three hosts outlives its server, its leader's host and the leader's heirs.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/survival/groups.bash
source "$(dirname "$0")/groups.bash"
[[ -v INSIDE_TEST_HOSTS ]] || exit 1
make_hosts 3
serve --port 4000

loses_three() {
    on_hosts 3 "$PROGRAMS/heirs" _exit 0 1 2
    all_end 0 0 0 137 137 137 && named 0 1 2
}

# The roster's entry for rank 1, once its death has been named.
shows_roster() { LC_ALL=C grep -qaP '\x01\0\0\0\xff\xff\xff\x7f' packets; }

TUTTI_PORTS=5010-5013 watched loses_three
! shows_roster || fail "the link shows the roster"
TUTTI_ENCRYPT=false watched loses_three
shows_roster || fail "the plain link does not show the roster"

TUTTI_PORTS=5020-5022 on_hosts 2 "$PROGRAMS/heirs" exit
all_end 1 1 1 1 && mentions 'two with fault tolerance'

on_hosts 3 "$PROGRAMS/witness" abort
all_end 0 0 0 8 8 8 && named && said 1 MPI_Abort

# A refusal at the start is no reason for each side to go on alone.
firewall h3 'tcp dport 5000-5009 reject with tcp reset'
TUTTI_PORTS=5000-5009 on_hosts 3 "$PROGRAMS/heirs" exit
all_end 1 1 1 1 1 1 && mentions 'cannot reach it .* firewall'
firewall h3

on_hosts 3 "$PROGRAMS/heirs" exit - 0 3 1 4
eventually has_lines 6 out
kill "$server" && wait "$server"
pids_on h1 heirs | xargs kill -KILL
pids_on h2 heirs | xargs kill -KILL
touch go
all_end 0 0 137 137 137 137 && named 0 1 3 4
