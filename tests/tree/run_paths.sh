#!/bin/bash
# A C program and a Fortran library, built for MPICH or Open MPI, get all of their MPI from Tutti, whichever of the two
# has a DT_RPATH to the other MPI, and also when the library is a plugin.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
[[ -x $tree/bin/mpifort && $ABIS == *mpich* && $ABIS == *openmpi* ]] || skip "this needs Fortran and all three ABIs"
type mpif90.mpich mpif90.openmpi >/dev/null || skip "this needs libmpich-dev and libopenmpi-dev"
system=$(dirname "$(cc -print-file-name=libc.so)")

cat >solver.f90 <<'END'
subroutine solve() bind(C)
    use mpi
    integer :: ranks = 1, error
    call MPI_Init(error)
    call MPI_Allreduce(MPI_IN_PLACE, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    print '(i0)', ranks
    call MPI_Finalize(error)
end
END
cat >linked.c <<'END'
#include <mpi.h>
void solve(void);
int main(void) { int flag; solve(); return MPI_Finalized(&flag) || !flag; }
END
cc -xc - -o opener -ldl <<'END' || fail "cannot build opener"
#include <dlfcn.h>
int main(void) { ((void (*)(void))dlsym(dlopen("./libsolver.so", RTLD_NOW), "solve"))(); }
END

adds_up() {
    exits 0 mpiexec -n 2 "$@"
    prints 2 2
}
for family in mpich openmpi; do
    for library in enable disable; do
        exits 0 "mpif90.$family" -fno-lto -shared -fPIC solver.f90 -o libsolver.so "-Wl,--$library-new-dtags,-rpath,$system"
        adds_up ./opener
        adds_up env LD_LIBRARY_PATH="$system" ./opener
        for program in enable disable; do
            exits 0 "mpicc.$family" -fno-lto linked.c ./libsolver.so -o linked "-Wl,--$program-new-dtags,-rpath,$system"
            adds_up ./linked
            adds_up sh -c ./linked
        done
    done
done
