#!/bin/bash
# A rank dies after each instruction of a send, and of a collective's step, through shared memory.
# marks: soak
# seconds: 600
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

exits 0 "$BUILD/tests/unit/queue_deaths" every

ranks=12
for limit in send:200 cell:500 channel:900 step:1000 staged:1500; do
    for ((first = 0; first < ${limit#*:}; first += ranks - 2)); do
        survives -n $ranks "$PROGRAMS/stepped" "${limit%:*}" $first 1
        prints "2 survive"
    done
done
