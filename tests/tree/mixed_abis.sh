#!/bin/bash
# Ranks of all three ABIs share a job: nothing that one ABI numbers in its own way goes on the wire.
set -eu -o pipefail

if [[ $ABIS != *mpich* || $ABIS != *openmpi* ]]; then
    echo "This needs all three ABIs."
    exit 77
fi
job=("$PROGRAMS/standard/mixed_abis" : -n 1 "$PROGRAMS/mpich/mixed_abis" : -n 1 "$PROGRAMS/openmpi/mixed_abis")
mpiexec -n 1 "${job[@]}" >versions
(($(sort -u versions | wc -l) == 3))
TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo mpiexec -n 1 "${job[@]}"
