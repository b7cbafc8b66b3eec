/* Rank 0 sends more than unexpected_limit=64K, and says so. Once the file go exists, it must still be paused, until
 * rank 1 has received all. With an argument, the messages go through a thread's channel. */
#include "../../launcher/programs/require.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { BYTES = 4000, MANY = 40, TOKEN = MANY + 1 };

static char bytes[BYTES];

static void *exchange(void *unused)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, !rank, TOKEN, NULL, 0, MPI_INT, !rank, TOKEN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void await_go(void)
{
    while (access("go", F_OK) != 0)
        usleep(2000);
}

static void flood(void)
{
    MPI_Request requests[MANY + 1];
    int has_left;
    for (int tag = 0; tag < MANY; tag++)
        MPI_Isend(bytes, BYTES, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[tag]);
    MPI_Recv(NULL, 0, MPI_INT, 1, TOKEN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    puts("flooded");
    await_go();
    MPI_Recv(NULL, 0, MPI_INT, 1, TOKEN, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* A pause would come before it. */
    MPI_Isend(bytes, BYTES, MPI_BYTE, 1, MANY, MPI_COMM_WORLD, &requests[MANY]);
    MPI_Test(&requests[MANY], &has_left, MPI_STATUS_IGNORE);
    require(!has_left, "the pause has been lifted");
    MPI_Send(NULL, 0, MPI_INT, 1, TOKEN, MPI_COMM_WORLD);
    MPI_Waitall(MANY + 1, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(bytes, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD); /* A pause that is left makes this a deadlock. */
    MPI_Barrier(MPI_COMM_WORLD);
}

static void hold(void)
{
    MPI_Probe(0, MANY - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_INT, 0, TOKEN, MPI_COMM_WORLD);
    await_go();
    MPI_Send(NULL, 0, MPI_INT, 0, TOKEN, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, 0, TOKEN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int tag = 0; tag <= MANY; tag++)
        MPI_Recv(bytes, BYTES, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(bytes, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    require(argc == 1 || (pthread_create(&thread, NULL, exchange, NULL) == 0 && pthread_join(thread, NULL) == 0),
            "no thread");
    (rank ? hold : flood)();
    return MPI_Finalize();
}
