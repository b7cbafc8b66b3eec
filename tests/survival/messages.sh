#!/bin/bash
# Messages, collectives and constructors end with the right error or the right data when ranks die or revoke.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

for transports in shm tcp; do
    [[ $transports == tcp ]] && export TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo
    survives -n 4 "$PROGRAMS/aftermath"
    [[ $(grep -cx ok out) == 2 ]] || fail "not all survivors have ended well"
    for threads in 1 3; do
        survives -n 5 "$PROGRAMS/turmoil" 2 $threads
        [[ $(grep -cx ok out) == 3 ]] || fail "not all survivors have ended well"
    done
    exits 0 mpiexec --timeout 30 -n 3 "$PROGRAMS/turmoil" 0 1
done
