/* Rows for threads, which each exchange streams of small messages with the next rank. A lone rank sends to itself, so
 * that two CPUs are enough. The time is that of one message, of all threads together. */
#include "bench.h"

#include <pthread.h>

enum { THREADS = 2, IN_FLIGHT = 64, STREAMS = 256 };

static struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int tag;
} workers[THREADS];

static void *exchange_streams(void *argument)
{
    const struct worker *worker = argument;
    double sent[IN_FLIGHT] = {0}, received[IN_FLIGHT];
    MPI_Request requests[2 * IN_FLIGHT];
    for (int stream = 0; stream < STREAMS; stream++) {
        for (int i = 0; i < IN_FLIGHT; i++)
            MPI_Irecv(&received[i], 1, MPI_DOUBLE, (rank + ranks - 1) % ranks, worker->tag, worker->comm, &requests[i]);
        for (int i = 0; i < IN_FLIGHT; i++)
            MPI_Isend(&sent[i], 1, MPI_DOUBLE, (rank + 1) % ranks, worker->tag, worker->comm, &requests[IN_FLIGHT + i]);
        MPI_Waitall(2 * IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void run_workers(int count)
{
    for (int i = 0; i < count; i++)
        pthread_create(&workers[i].thread, NULL, exchange_streams, &workers[i]);
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

void suite_threads(void)
{
    for (int i = 0; i < THREADS; i++) {
        workers[i].tag = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    measure("one thread", run_workers, 1, STREAMS * IN_FLIGHT);
    measure("two threads, two communicators", run_workers, THREADS, THREADS * STREAMS * IN_FLIGHT);
    MPI_Comm_free(&workers[1].comm);
    workers[1].comm = workers[0].comm;
    measure("two threads, one communicator", run_workers, THREADS, THREADS * STREAMS * IN_FLIGHT);
    MPI_Comm_free(&workers[0].comm);
}
