#!/bin/bash
# Ranks die at chosen instructions of sends and collectives through shared memory, and each shrunken communicator gets
# member areas again. every-instruction.sh leaves out none.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

# loses CALL FIRST STRIDE: on x86-64, several of these ten instructions lie where a death does most harm.
loses() {
    survives -n 12 "$PROGRAMS/stepped" "$@"
    prints "2 survive"
}

loses cell 100 20
loses channel 420 20
loses step 0 50
TUTTI_CROWDED=no TUTTI_SPIN_TIME=0 loses staged 0 300 # in two levels
survives -n 4 "$PROGRAMS/stepped" revoke 0 0
prints "4 survive"
