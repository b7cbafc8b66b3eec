#!/bin/bash
# Restarts part the ranks of a host and bring hosts together, while some ranks are in a collective and others are not.
# marks: soak
# seconds: 300
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/laggards.bash
source "$(dirname "$0")/laggards.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
make_hosts 3
export SEED=${SEED:-1}

placements=(h1:6 'h1:3,h2:3' 'h2:2,h3:2,h1:2' h2:6 'h3:4,h2:2' 'h1:1,h2:5' 'h3:3,h1:3')
turn=$SEED

move() {
    local hosts=${placements[turn++ % ${#placements[@]}]}
    echo "to $hosts"
    stop_into saved
    start tutti restart saved -v -host "$hosts"
    eventually has_rejoined
}

for first in '6 h1:6' '6 h1:3,h2:3' '6 h1:2,h2:2,h3:2' '3 h1:1,h2:1,h3:1'; do
    rm -rf saved
    with_laggards "${MOVES:-14}" move -n "${first% *}" -host "${first#* }"
    SEED=$((SEED + 1))
done
