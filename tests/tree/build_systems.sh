#!/bin/bash
# CMake, pkg-config and Autoconf find a tree that was moved, and build programs that run on it.
# shellcheck disable=SC2016,SC2046 source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a plain program cannot load a sanitized library"

mkdir first && cp -rL "$tree"/{bin,include,lib} first && mv first moved
export PATH=$PWD/moved/bin:$PATH PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig
printf '#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }\n' | tee C.c >CXX.cc
printf 'use mpi_f08\ncall MPI_Init()\ncall MPI_Finalize()\nend\n' >Fortran.f90
runs() {
    ldd "$1" | grep -q 'moved/lib/.*libmpi_abi.so.1' || fail "$1 does not load the moved library"
    exits 0 mpiexec -n 2 "$1"
}

for name in tutti mpi mpi-c mpi-cxx; do
    exits 0 cc C.c -o $name $(pkg-config --cflags --libs $name)
    runs ./$name
done
languages=(C CXX)
if [[ -x moved/bin/mpifort ]]; then
    languages+=(Fortran)
    exits 0 gfortran Fortran.f90 -o mpi-fort $(pkg-config --cflags --libs mpi-fort)
    runs ./mpi-fort
    for variable in {MPICH,OMPI}_{FC,F90,F77}; do
        exits 0 env "$variable=other" mpif77 --showme:command
        prints other
    done
fi

cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(user ${languages[*]})
find_package(MPI 5.0 REQUIRED)
foreach(language ${languages[*]})
    file(GLOB source \${language}.*)
    add_executable(\${language} \${source})
    target_link_libraries(\${language} MPI::MPI_\${language})
endforeach()
END
exits 0 cmake -S . -B built -G Ninja
exits 0 cmake --build built
for language in "${languages[@]}"; do runs "built/$language"; done

command -v autoconf >/dev/null || skip "the rest needs Autoconf"
printf '%s\n' 'AC_INIT([user], [1])' AC_PROG_CC 'AC_CHECK_FUNC([MPI_Init], [], [exit 1])' \
    'AC_CHECK_DECL([MPI_ABI_VERSION], [], [exit 1], [#include <mpi.h>])' >configure.ac
exits 0 autoconf
CC=mpicc exits 0 ./configure
