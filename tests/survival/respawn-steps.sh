#!/bin/bash
# The root of a spawn dies after the children have connected, before and after the other parents know of them.
# marks: soak
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

# loses_root_at FUNCTION: rank 2 is dead from the start, and rank 1 dies there, as the root of the first spawn.
loses_root_at() {
    survives -n 1 "$PROGRAMS/respawn" 0 "$PWD/go" : \
        -n 1 gdb -q -batch -ex 'set breakpoint pending on' -ex "break $1" -ex run -ex kill \
        --args "$PROGRAMS/respawn" 0 "$PWD/go" : \
        -n 1 true
    grep -q "Breakpoint 1[.,]" out || fail "the root has not reached $1"
    [[ $(grep -c '^survived' out) == 3 ]] || fail "not three members at the end"
}

# The job must last until the children have asked: a parent that has ended tells them nothing.
(
    eventually grep -qs 'has kept a parent from meeting' err
    touch go
) &
loses_root_at intercomm_conclude
wait $! || fail "the children have not heard that their spawn has failed"
loses_root_at spawn_outcome_greet_children
