#!/bin/bash
# mpi.h's translation of a darray's block sizes works with each compiler, under a profiler and on another library.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a plain program cannot load a sanitized library"

# Stands in for another library of the ABI: it has no key in its info, and ends the job on a value outside the ABI.
cat >other.c <<'END'
#define _GNU_SOURCE
#define TUTTI_PLAIN_ABI
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
int PMPI_Abi_get_info(MPI_Info *info) { return PMPI_Info_create(info); }
#define CREATE(name, number) \
    int P##name(int size, int rank, int n, const number *sizes, const int *how, const int *dargs, const int *grid, \
                int order, MPI_Datatype old, MPI_Datatype *type) { \
        for (int d = 0; d < n; d++) if (dargs[d] < 1) abort(); \
        return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(size, rank, n, sizes, how, dargs, grid, order, old, type); \
    } \
    __typeof__(name) name __attribute__((alias("P" #name)));
CREATE(MPI_Type_create_darray, int)
CREATE(MPI_Type_create_darray_c, MPI_Count)
END
cat >profiler.c <<'END'
#include <mpi.h>
int MPI_Type_create_darray(int size, int rank, int n, const int *sizes, const int *how, const int *dargs,
                           const int *grid, int order, MPI_Datatype old, MPI_Datatype *type)
{
    return PMPI_Type_create_darray(size, rank, n, sizes, how, dargs, grid, order, old, type);
}
int MPI_Type_get_contents(MPI_Datatype type, int i, int a, int t, int *integers, MPI_Aint *addresses, MPI_Datatype *types)
{
    return PMPI_Type_get_contents(type, i, a, t, integers, addresses, types);
}
END
cat >owned.c <<'END'
#include <mpi.h>
#include <stdio.h>
static void show(int darg)
{
    int size = 57, how = MPI_DISTRIBUTE_CYCLIC, two = 2, bytes, integers[8];
    MPI_Datatype type, part;
    MPI_Type_create_darray(2, 0, 1, &size, &how, &darg, &two, MPI_ORDER_C, MPI_BYTE, &type);
    MPI_Type_size(type, &bytes);
    MPI_Type_get_contents(type, 8, 0, 1, integers, NULL, &part);
    printf("%d %d\n", bytes, integers[5] == darg);
}
int main(void)
{
    MPI_Init(NULL, NULL);
    show(19);
    show(MPI_DISTRIBUTE_DFLT_DARG);
    return MPI_Finalize();
}
END

exits 0 mpicc -shared -fPIC other.c -ldl -o other.so
exits 0 mpicc -O1 "$SOURCE/tests/mpi/darray_blocks.c" -o blocks
nm -D blocks | grep -i tutti && fail "the program needs a symbol of Tutti's own"
exits 0 mpiexec -n 1 env "LD_PRELOAD=$PWD/other.so" ./blocks other

# As if built with another header, where 19 is the default.
exits 0 mpicc -DTUTTI_PLAIN_ABI owned.c -o plain
for compiler in 'gcc -std=c89 -pedantic' 'g++ -O2 -xc++' 'clang -O2' 'clang++ -xc++'; do
    command -v "${compiler%% *}" || continue
    exits 0 mpicc "-cc=$compiler" -Wall -Wextra -Wno-long-long -Werror owned.c -o owned
    exits 0 mpicc "-cc=$compiler" -Wall -Wextra -Wno-long-long -Werror -shared -fPIC profiler.c -o profiler.so
    nm -D --defined-only profiler.so | grep -qw MPI_Type_create_darray || fail "$compiler made no profiler"
    for preload in '' "$PWD/profiler.so"; do
        exits 0 mpiexec -n 1 env "LD_PRELOAD=$preload" ./owned
        prints '38 1' '29 1'
        exits 0 mpiexec -n 1 env "LD_PRELOAD=$preload" ./plain
        prints '29 1' '29 1'
    done
done
