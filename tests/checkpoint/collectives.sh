#!/bin/bash
# Collectives through areas and staging, and constructors, under dry runs so close that several fall into one call.
# marks: soak
# seconds: 300
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
make_hosts 2
count=$((${DRAINS:-100} * ${SCALE:-1}))
unset SCALE

for ranks in 2 3 9; do drain_repeatedly $count mpiexec -n $ranks --set crowded=no "$mpi_tests/shm_collectives"; done
drain_repeatedly $count mpiexec -n 7 -host head:4,h1:3 "$mpi_tests/shm_collectives"
drain_repeatedly $count mpiexec -n 12 -host head:3,h1:6,h2:3 "$mpi_tests/collectives"
for program in collectives_irregular communicators intercommunicators; do
    drain_repeatedly $((count / 4)) mpiexec -n 4 -host head:3,h1:1 "$mpi_tests/$program"
done
