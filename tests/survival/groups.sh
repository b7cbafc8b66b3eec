#!/bin/bash
# A fault-tolerant group on one host outlives its leader and whoever takes its place.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/survival/groups.bash
source "$(dirname "$0")/groups.bash"
export TUTTI_GROUP_SIZE=5

# group COMMAND...: rank 0 is the leader.
group() {
    local rank
    member TUTTI_GROUP_RANK=0 "$@"
    eventually grep -q "tutti-group-.*$TUTTI_GROUP" /proc/net/unix
    for rank in 1 2 3 4; do member TUTTI_GROUP_RANK=$rank "$@"; done
}

group "$PROGRAMS/heirs" _exit
all_end 0 0 0 0 0 && said 0 ''

group TUTTI_TRANSPORTS=tcp "$PROGRAMS/heirs" _exit 0
all_end 0 0 0 0 137 && named 0

group "$PROGRAMS/witness" exit 0 1 3
all_end 0 0 0 0 0 && named 0 1 3
prints {2,4}' survives'

group "$PROGRAMS/heirs" exit 4 3 0
all_end 0 0 137 137 137 && named 0 3 4

group "$PROGRAMS/witness" abort
all_end 0 0 0 8 8 && named && said 1 'rank 1 .*MPI_Abort' && said 1 'rank 1 .*has ended this process'

group "$PROGRAMS/witness" fatal 0
for pid in "${members[@]}"; do ! wait "$pid" 2>/dev/null || fail "a member has outlived a fatal error"; done
members=()
said 1 'MPI_Recv failed'

member "$PROGRAMS/witness" kill
member TUTTI_FAULT_TOLERANCE=0 "$PROGRAMS/witness" kill
all_end 1 1 && said 2 'disagree on fault tolerance'
