#!/bin/bash
# Fault-tolerant jobs lose ranks and revoke communicators at random, while dry runs follow one another.
# marks: soak
# seconds: 600
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
without_imager

for ((seed = ${SEED:-1}, end = seed + ${JOBS:-60}; seed < end; seed++)); do
    RANDOM=$seed options=(--set fault_tolerance=true)
    ranks=$((3 + RANDOM % 2)) threads=$((RANDOM % 3 ? 1 : 3))
    ((RANDOM % 2)) || options+=(--set transports=tcp --set interfaces=lo)
    echo "SEED=$seed: ${options[*]} -n $ranks turmoil 1 $threads"
    SEED=$seed start mpiexec "${options[@]}" -n $ranks "$PROGRAMS/turmoil" 1 $threads
    while tutti checkpoint --dry-run "$job" >>drained 2>said; do true; done &
    finishes 0
    wait
    [[ $(grep -cx ok out) == $((ranks - 1)) ]] || fail "not all survivors have ended well"
done
echo "$(wc -l <drained) drains"
[[ -s drained ]] || fail "no job was drained"
