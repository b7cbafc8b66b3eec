#!/bin/bash
# Programs that were compiled with the Fortran wrappers of MPICH and Open MPI run on Tutti.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

families=0
for family in mpich openmpi; do
    if [[ $ABIS != *$family* ]] || ! command -v "mpifort.$family"; then continue; fi
    passes "mpifort.$family" "$here/include.f"
    exits 0 "mpicc.$family" -c "$here/attributes.c"
    passes "mpifort.$family" "$here/module.f90" attributes.o
    if [[ $family == mpich ]]; then
        passes mpifort.mpich "$here/sections.f90"
        passes mpifort.mpich -cpp "$here/f08.f90"
        passes mpifort.mpich "$here/buffers.f90"
        passes mpifort.mpich "$here/write_back.f90"
    fi
    ((++families))
done
((families)) || skip "this needs libmpich-dev or libopenmpi-dev, and the same ABI in Tutti"
