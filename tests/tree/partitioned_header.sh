#!/bin/bash
# mpi.h lets programs and profilers use the partitioned calls in the forms of MPI 4.0, as well as today's list.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a plain program cannot load a sanitized library"
[[ $(getconf LONG_BIT) == 64 ]] || skip "this needs 64-bit pointers"

cat >profiler.c <<'END'
#include <mpi.h>
#include <stdio.h>
int MPI_Psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                   MPI_Info info, MPI_Request *request)
{
    printf("count %d\n", (int)count);
    return PMPI_Psend_init(buf, partitions, count, type, dest, tag, comm, info, request);
}
int MPI_Pready_list(int length, LIST int list[], MPI_Request request)
{
    printf("ready %d\n", list[0]);
    return PMPI_Pready_list(length, list, request);
}
END
cat >program.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(void)
{
    static const int second[] = {1};
    int first[] = {0}, sent[] = {1, 2, 3, 4}, got[4], error;
    MPI_Count many = 1;
    MPI_Request requests[2];
    MPI_Init(NULL, NULL);
    MPI_Psend_init(sent, 2, 2, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, requests);
    MPI_Precv_init(got, 1, 4 * many, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, requests + 1);
    MPI_Startall(2, requests);
    MPI_Pready_list(1, second, requests[0]);
    MPI_Pready_list(1, first, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    printf("got %d\n", got[3]);
    /* Cut to an int, this count would be negative. */
    error = MPI_Precv_init(got, 1, many << 31, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, MPI_INFO_NULL, requests);
    return error + MPI_Finalize();
}
END

for compiler in 'gcc -std=c89 -pedantic -DLIST=const' 'gcc -O2 -DLIST=const' 'gcc -DLIST=' 'g++ -xc++ -DLIST=const' \
    'clang -O2 -DLIST=' 'clang++ -xc++ -DLIST=const'; do
    command -v "${compiler%% *}" || continue
    exits 0 mpicc "-cc=$compiler" -Wall -Wextra -Wno-long-long -Werror program.c -o program
    exits 0 mpicc "-cc=$compiler" -Wall -Wextra -Wno-long-long -Werror -shared -fPIC profiler.c -o profiler.so
    exits 0 mpiexec -n 1 env "LD_PRELOAD=$PWD/profiler.so" ./program
    prints 'count 2' 'ready 1' 'ready 0' 'got 4'
done

# A profiler with the ABI's own count.
sed -i 's/MPI_Count count/int count/' profiler.c
exits 0 mpicc -DTUTTI_PLAIN_ABI -DLIST=const -Wall -Wextra -Werror -shared -fPIC profiler.c -o profiler.so
exits 0 mpiexec -n 1 env "LD_PRELOAD=$PWD/profiler.so" ./program
prints 'count 2' 'ready 1' 'ready 0' 'got 4'
