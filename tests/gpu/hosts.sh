#!/bin/bash
# Buffers on GPUs travel among three hosts, one of which has two ranks.
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 2
for program in "$BUILD/tests/mpi/standard/"{random_traffic,collectives} "$PROGRAMS/standard/every_call" \
    "$BUILD/tests/gpu/windows"; do
    echo "$program"
    exits 0 mpiexec -host head:1,h1:2,h2:1 -n 4 "${on_gpus[@]}" "$program"
done
