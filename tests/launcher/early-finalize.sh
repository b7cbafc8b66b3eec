#!/bin/bash
# MPI_Finalize does not stand in for a rank's part in a collective. The others' call fails, and names that rank.
# marks: large
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

leaves() {
    exits 0 mpiexec -n "$1" "$PROGRAMS/leaver" "${@:2}" returns
    [[ $(grep -c refused out) == $(($1 - 1)) ]] || fail "not every rank was refused: $*"
    mpiexec -n "$1" "$PROGRAMS/leaver" "${@:2}" >out 2>err && fail "status 0: $*"
    has_lines 0 out || fail "a rank got past the call: $*"
    says "$3 failed with MPI_ERR_NOT_SAME.* rank $2 has called MPI_Finalize without making this call"
}

for barriers in 0 20; do
    for call in MPI_Barrier MPI_Allreduce MPI_Bcast MPI_Scatter MPI_Wait; do
        leaves 2 1 $call $barriers
    done
    for leaver in 0 4; do
        leaves 5 $leaver MPI_Barrier $barriers
        leaves 5 $leaver MPI_Allreduce $barriers
    done
done
export TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo
leaves 3 2 MPI_Barrier 0

# A call that waits for nobody does no harm.
for _ in {1..10}; do exits 0 mpiexec -n 7 "$PROGRAMS/leaver" -1 none 0; done
