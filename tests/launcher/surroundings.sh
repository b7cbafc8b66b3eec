#!/bin/bash
# Jobs run under any limit on the stack, and where the kernel does not name sockets.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
export TUTTI_INTERFACES=lo

exits 0 "$PROGRAMS/no_autobind" env TUTTI_SPIN_TIME=0 mpiexec -n 3 "$PROGRAMS/large_tls"

[[ $(ulimit -Hs) == unlimited ]] || skip "the stack has a hard limit"
stacks=(256 unlimited)
is_sanitized || stacks+=($((1 << 30))) # that would move the mappings into the sanitizer's range
for stack in "${stacks[@]}"; do
    (
        ulimit -s "$stack"
        exits 0 mpiexec -n 2 "$PROGRAMS/large_tls"
        TUTTI_GROUP=stack-$$ TUTTI_GROUP_SIZE=1 exits 0 "$PROGRAMS/large_tls"
    ) || exit
done
