#!/bin/bash
# Some MPI tests pass with buffers on GPUs in the other ABIs, and with a driver that was loaded before MPI_Init.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

[[ $ABIS != standard ]] || skip "this build has no other ABI"
for abi in ${ABIS/standard/}; do
    for name in sendrecv collectives_irregular; do
        exits 0 mpiexec -n 2 env TEST_GPU=early "$BUILD/tests/mpi/$abi/$name"
    done
done
