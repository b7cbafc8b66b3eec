/* leaver WHO CALL BARRIERS [returns]: after that many barriers, rank WHO finalizes and the others make the call. A
 * second thread rules out the proof of a deadlock, as NumPy's do. */
#include "mpi/check.h"

#include <pthread.h>
#include <string.h>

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
    if (world_rank != leaver)
        puts(class_of_error(call(argv[2], leaver)) == MPI_ERR_NOT_SAME ? "refused" : "passed");
    return test_finish();
}
