/* leaver WHO CALL BARRIERS [returns]: after that many barriers, rank WHO finalizes and the others make the call. A
 * second thread rules out the proof of a deadlock, as NumPy's do. If WHO is -1, rank 0 broadcasts to ranks that do not
 * care. */
#include "mpi/check.h"

#include <pthread.h>
#include <string.h>

enum { LARGE = 1 << 20 };

static void *idle(void *unused)
{
    pause();
    return unused;
}

static int call(const char *name, int leaver)
{
    int value = 1;
    if (strcmp(name, "MPI_Barrier") == 0)
        return MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(name, "MPI_Bcast") == 0)
        return MPI_Bcast(&value, 1, MPI_INT, leaver, MPI_COMM_WORLD);
    if (strcmp(name, "MPI_Scatter") == 0) {
        char *blocks = test_allocate((size_t)world_size * LARGE);
        int error = MPI_Scatter(blocks, LARGE, MPI_BYTE, MPI_IN_PLACE, 0, MPI_BYTE, 0, MPI_COMM_WORLD);
        free(blocks);
        return error;
    }
    if (strcmp(name, "MPI_Wait") == 0) {
        MPI_Request request;
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        return MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
    return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int leaver = (int)strtol(argv[1], NULL, 10);
    pthread_create(&thread, NULL, idle, NULL);
    test_start();
    if (argc > 4)
        return_errors();
    for (long barriers = strtol(argv[3], NULL, 10); barriers > 0; barriers--)
        MPI_Barrier(MPI_COMM_WORLD);
    if (leaver < 0 && world_rank == 0)
        MPI_Bcast(&leaver, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (leaver >= 0 && world_rank != leaver)
        puts(class_of_error(call(argv[2], leaver)) == MPI_ERR_NOT_SAME ? "refused" : "passed");
    return test_finish();
}
