#!/bin/bash
# Arrays in GPU memory through mpif.h, `use mpi` and `use mpi_f08`, and sections of them in the last.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
here=$(dirname "$0")
# shellcheck source=tests/gpu/lib.bash
source "$here/lib.bash"
[[ -x $tree/bin/mpifort ]] || skip "Tutti was built without a Fortran compiler"

exits 0 mpicc -c "$here/fortran/memory.c"
exits 0 mpifort "$here/fortran/arrays.f90" "$here/../fortran/check.f90" memory.o -ldl -o program
exits 0 mpiexec -n 2 ./program
prints "done" "done"
