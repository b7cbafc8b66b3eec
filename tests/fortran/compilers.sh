#!/bin/bash
# The bindings work with each compiler in $COMPILERS, such as conda's gfortran, or else with each flang on this host.
# marks: soak
# seconds: 1200
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"
export XDG_CACHE_HOME=$PWD/cache

read -ra compilers <<<"${COMPILERS:-$(type -p flang flang-2{0..9} | xargs)}"
((${#compilers[@]})) || skip "this needs flang 20 or later, or COMPILERS"
printf 'call darray\nend\n' >main.f90
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(user Fortran)
find_package(MPI REQUIRED)
add_executable(program $here/sections.f90 $here/check.f90)
target_link_libraries(program MPI::MPI_Fortran)
END

for compiler in "${compilers[@]}"; do
    echo "With $compiler"
    rm -rf built ./*.mod
    FC=$compiler exits 0 cmake -S . -B built -G Ninja
    exits 0 cmake --build built
    exits 0 mpiexec -n 3 built/program
    prints "done" "done" "done"

    export TUTTI_FC=$compiler
    passes mpifort "$here/include.f"
    passes mpifort main.f90 "$here/darray.F90" -DHANDLE=integer
    for test in module f08 interfaces; do
        bash "$here/$test.sh" || exit
    done
    for abi in ${ABIS/standard/}; do
        TUTTI_ABI=$abi passes mpifort "$here/sections.f90"
    done
    exits 0 mpifort "$here/kinds.F90" -DMODULE=mpi_f08 -DNUMBER=real -DDATATYPE=MPI_REAL -fdefault-real-8 -o program
    exits 1 mpiexec -n 2 ./program
    err_matches -F 'MPI_REAL is for numbers of 4 bytes'
    unset TUTTI_FC
done
