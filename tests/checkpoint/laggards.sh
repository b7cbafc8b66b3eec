#!/bin/bash
# A checkpoint waits neither for ranks that stay away from a collective, nor for a job that is always in one.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/laggards.bash
source "$(dirname "$0")/laggards.bash"
without_imager
make_hosts 1
export SEED=${SEED:-1}
count=$((6 * ${SCALE:-1}))

with_laggards $count dry_run -n 2
with_laggards $count dry_run -n 9 --set crowded=no # steps of two levels
with_laggards $count dry_run -n 7 -host head:4,h1:3 # staging

start mpiexec -n 3 "$PROGRAMS/always_reducing"
for ((drains = 0; drains < count; drains++)); do dry_run; done
touch stop
finishes 0
