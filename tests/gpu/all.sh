#!/bin/bash
# all.sh RANKS:PROGRAM...: runs the MPI tests with buffers on GPUs in every ABI, over the fabric and on three hosts.
# marks: soak
# seconds: 1800
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/../fabric/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

(($#)) || fail "no programs were named"
make_hosts 2
export SCALE=$((${SCALE:-1} * 5))
for test in "$@" "5:$PROGRAMS/standard/every_call"; do
    ranks=${test%%:*} program=${test#*:}
    echo "$ranks ranks of $program"
    for abi in $ABIS; do
        exits 0 mpiexec -n "$ranks" env TEST_GPU=early "${program%/standard/*}/$abi/${program##*/}"
    done
    exits 0 mpiexec -host head,h1,h2 --map-by node -n "$ranks" "${on_gpus[@]}" "$program"
    TEST_GPU=1 passes 'tcp;ofi_rxm' shim "$test"
    TEST_GPU=1 passes 'udp;ofi_rxd' plain "$test"
done
