#!/bin/bash
# In each ABI, every function of the API table that takes a buffer gives the right result with device memory.
# seconds: 120
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

for abi in $ABIS; do
    exits 0 python3 "$SOURCE/tests/gpu/every_call/buffer_functions.py" "$abi"
    sort -u out >wanted
    exits 0 mpiexec -n 2 "$PROGRAMS/$abi/every_call"
    sort -u out | diff wanted - || fail "in the ABI $abi, the functions tried (>) are not those that take a buffer (<)"
done
exits 0 env TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo mpiexec -n 2 "$PROGRAMS/standard/every_call"
