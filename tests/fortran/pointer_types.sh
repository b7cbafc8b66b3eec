#!/bin/bash
# A program for MPICH 5 or Open MPI 5 can hold a c_ptr in a class(*), for which it imports a table from their modules.
# Those of the older versions have no such table, so a module of the same name stands in while the program is compiled.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"
is_sanitized && skip "a plain program cannot load a sanitized library"
if [[ $ABIS != *mpich* || $ABIS != *openmpi* ]] || ! command -v gfortran; then skip "this needs gfortran, and all ABIs"; fi

cat >theirs.F90 <<'END'
module THEIRS
  use iso_c_binding
contains
  subroutine makes_tables(p, f)
    type(c_ptr) :: p
    type(c_funptr) :: f
    call hold(p)
    call hold(f)
  end subroutine
  subroutine hold(x)
    class(*) :: x
  end subroutine
end module
END
cat >program.F90 <<'END'
module holder
  use THEIRS
  use iso_c_binding
contains
  integer(c_intptr_t) function copied(x)
    class(*) :: x
    class(*), allocatable :: copy
    allocate(copy, source=x)
    if (storage_size(copy) /= storage_size(copied)) error stop "the size"
    copied = transfer(copy, copied)
  end function
end module
program pointers
  use holder
  type(c_ptr) :: p
  type(c_funptr) :: f
  p = transfer(-7_c_intptr_t, p)
  f = transfer(-9_c_intptr_t, f)
  print "(i0)", copied(p), copied(f)
end program
END

# runs MODULE LIBRARY
runs() {
    exits 0 gfortran "-DTHEIRS=$1" -c theirs.F90 program.F90
    [[ $(nm -u program.o | grep -c "__$1_MOD___vtab___iso_c_binding") == 2 ]] || fail "the program imports no tables"
    exits 0 gfortran program.o "$2" "-Wl,-rpath,${2%/*}" -o program
    exits 0 ./program
    prints -7 -9
}
runs mpi_c_interface_types "$tree/lib/tutti/mpich/libmpifort.so.12"
runs mpi_f08_types "$tree/lib/tutti/openmpi/libmpi_usempif08.so.40"
