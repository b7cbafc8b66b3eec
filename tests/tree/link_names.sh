#!/bin/bash
# A makefile that names the libraries of MPICH or Open MPI gets the shared libraries that the wrappers link.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

by_hand=(-I"$tree/include" -L"$tree/lib" "-Wl,-rpath,$tree/lib")
needs() { [[ $(readelf -d "$1" | grep -oP 'NEEDED.*\[\Klibmpi[^]]*' | xargs) == "$2" ]] || fail "$1 does not need just $2"; }

cat >solver.c <<'END'
#include <mpi.h>
int count_ranks(void)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}
END
cat >driver.c <<'END'
#include <dlfcn.h>
#include <mpi.h>
int main(void)
{
    MPI_Init(0, 0);
    int ranks = ((int (*)(void))dlsym(dlopen("./libsolver.so", RTLD_NOW), "count_ranks"))();
    return MPI_Finalize() || ranks != 3;
}
END
exits 0 mpicc driver.c -o wrapped -ldl -lmpi
needs wrapped libmpi_abi.so.1
for names in -lmpi '-lmpi_cxx -lmpi' '-lmpicxx -lmpi' '-lmpichcxx -lmpich'; do
    read -ra flags <<<"$names"
    exits 0 cc -shared -fPIC solver.c -o libsolver.so "${by_hand[@]}" "${flags[@]}"
    exits 0 cc driver.c -o driver -ldl "${by_hand[@]}" "${flags[@]}"
    for file in libsolver.so driver; do needs $file libmpi_abi.so.1; done
    for program in wrapped driver; do exits 0 mpiexec -n 3 ./$program; done
done

[[ -x $tree/bin/mpifort ]] || exit 0
printf 'use mpi\ncall MPI_Init(i)\ncall MPI_Finalize(i)\nend\n' >program.f90
for names in -lmpifort -lmpichfort '-lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh' '-lmpi_f90 -lmpi_f77'; do
    read -ra flags <<<"$names"
    exits 0 gfortran program.f90 -o program -Wl,--no-as-needed "${by_hand[@]}" "${flags[@]}" -lmpi
    needs program 'libmpifort_abi.so.1 libmpi_abi.so.1'
    exits 0 mpiexec -n 2 ./program
done
