#!/bin/bash
# The random programs check their own results while they are drained and reconnected at random moments.
# DRAINS, times SCALE, is the least number of drains in all.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"

programs=(random_traffic collectives window_random file_views)
wanted=$((${DRAINS:-8} * ${SCALE:-1})) turn=${SEED:-1}
((wanted > 100)) || pause_bits=16 # a short test is to reach the ends of the programs soon
unset SCALE # longer runs would only have the drains fall into fewer of them
while ((drains < wanted)); do
    for program in "${programs[@]}"; do
        RANDOM=$((turn++))
        options=(-n $((2 + RANDOM % 3)))
        ((RANDOM % 3)) || options+=(--set transports=tcp --set interfaces=lo)
        ((RANDOM % 4)) || options+=(--set spin_time=0)
        SEED=$turn drain_repeatedly 1 mpiexec "${options[@]}" "$mpi_tests/$program"
    done
done
echo "$drains drains"
