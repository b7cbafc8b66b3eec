#!/bin/bash
# Checking mode reports exactly those random pairs of one-sided accesses that conflict, in every kind of window.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/window-conflicts.bash
source "$(dirname "$0")/window-conflicts.bash"

for ((seed = ${SEED:-1}; seed < ${SEED:-1} + 2 * ${SCALE:-1}; seed += 2)); do
    finds_conflicts $seed
    finds_conflicts $((seed + 1)) --set transports=tcp --set interfaces=lo
done
