#!/bin/bash
# Deadlocks are explained across hosts too, and a message that is held up in the network is no deadlock.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
make_hosts 3

explains_deadlocks -host h1:2,h2
aside goes_on threads -host h1,h2 -n 2

# Findings of several hosts are one.
finds_across_hosts() {
    exits 71 mpiexec --check=strict -host h1:2,h2 -n 3 "$PROGRAMS/mistakes" free-receives leak-and-fork
    shows '^  ranks 0-2: MPI_'{Irecv,Type_dup}' at mistakes.c:[0-9]+$'
    has_lines 6 err || fail "not told once"
}
aside finds_across_hosts

# h3 drops all but ssh while rank 0 sends: first before the two have a connection, and then on one that is open.
slow_link() {
    local way
    for way in computes computes-later; do
        rm -f gate
        start mpiexec -host h1,h3 -n 2 "$stuck" $way gate
        eventually has_lines 2 out
        firewall h3 'meta l4proto tcp drop'
        touch gate
        sleep 2
        firewall h3
        finishes 0
    done
}
aside slow_link

all_held
