#!/bin/bash
# Fortran programs survive deaths, with mpif-ext.h, mpi_ext and mpi_f08_ext.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

for abi in $ABIS; do
    exits 0 env TUTTI_ABI="$abi" mpifort -O1 "$here/fault_tolerance.f90" -o program
    exits 0 mpiexec --with-ft ulfm -n 6 ./program
    prints "done" "done" "done"
done
