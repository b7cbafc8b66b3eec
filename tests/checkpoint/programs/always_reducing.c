/* Each of several threads stays in collectives on a communicator of its own, until there is a file named stop. */
#include "../../mpi/check.h"

#include <pthread.h>

enum { THREADS = 3, COUNT = 100000 };

static void *reduce(void *comm)
{
    int *vector = test_allocate(COUNT * sizeof *vector);
    for (int round = 0, stops = 0; !stops; round++) {
        int count = round % 2 ? COUNT : 2;
        vector[0] = access("stop", F_OK) == 0;
        vector[count - 1] = round % 1000 + world_rank;
        MPI_Allreduce(MPI_IN_PLACE, vector, count, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
        CHECK_EQUAL(vector[count - 1], round % 1000 * world_size + world_size * (world_size - 1) / 2);
        stops = vector[0];
    }
    free(vector);
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, reduce, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return test_finish();
}
