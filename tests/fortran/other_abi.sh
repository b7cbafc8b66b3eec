#!/bin/bash
# With TUTTI_ABI, all three bindings work on the libraries of MPICH's and Open MPI's ABIs.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"
[[ $ABIS == *mpich* && $ABIS == *openmpi* ]] || skip "this needs all three ABIs"

for TUTTI_ABI in mpich openmpi; do
    export TUTTI_ABI
    passes mpifort "$here/include.f"
    exits 0 mpicc -c "$here/attributes.c"
    passes mpifort "$here/module.f90" attributes.o
    passes mpifort -cpp "$here/f08.f90"
    passes mpifort "$here/sections.f90"
done
