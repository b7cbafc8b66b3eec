/* Two ranks come to rest with transfers at every stage, say so, and finish them once the file go exists. It needs
 * async_progress=false, so that rank 1 leaves its queues full. */
#include "../../launcher/programs/require.h"

#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* An eager message takes three cells, so a queue is full in the middle of one. Short ones leave no room even for an
 * answer. */
enum { EAGER = 10000, LONG = 100000, MANY = 30, MANY_SHORT = 300, COMMS = 2, TRANSFERS = 512 };
enum { HELD, ANSWERED, MATCHED, FLOOD };

static MPI_Comm comms[COMMS];
static MPI_Datatype every_other;
static MPI_Request requests[TRANSFERS];
static struct transfer {
    int *words, count, stride, first;
} transfers[TRANSFERS];
static int started;

static struct transfer *prepare(int count, int stride, int first, int is_source)
{
    struct transfer *transfer = &transfers[started++];
    *transfer = (struct transfer){NULL, count, stride, first};
    MPI_Alloc_mem((MPI_Aint)sizeof(int) * count * stride, MPI_INFO_NULL, &transfer->words);
    for (int i = 0; i < count; i++)
        transfer->words[(size_t)i * stride] = is_source ? first + i : -1;
    return transfer;
}

static void send(int comm, int tag, int count, int stride)
{
    int *words = prepare(count, stride, 7 * tag + comm, 1)->words;
    MPI_Isend(words, count, stride > 1 ? every_other : MPI_INT, !rank, tag, comms[comm], &requests[started - 1]);
}

static void receive(int comm, int tag, int count)
{
    int *words = prepare(count, 1, 7 * tag + comm, 0)->words;
    MPI_Irecv(words, count, MPI_INT, !rank, tag, comms[comm], &requests[started - 1]);
}

/* These go through the main queue. */
static void broadcast(void)
{
    for (int i = 0; i < MANY; i++) {
        int *words = prepare(EAGER, 1, i, rank == 0)->words;
        MPI_Ibcast(words, EAGER, MPI_INT, 0, MPI_COMM_WORLD, &requests[started - 1]);
    }
}

static void await(const char *file)
{
    while (access(file, F_OK) != 0)
        usleep(2000);
}

static void *join_channels(void *unused)
{
    for (int comm = 0; comm < COMMS; comm++)
        MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, comms[comm], MPI_STATUS_IGNORE);
    return unused;
}

static void play_busy_rank(void)
{
    MPI_Message matched;
    MPI_Probe(1, ANSWERED, comms[0], MPI_STATUS_IGNORE);
    MPI_Mprobe(1, MATCHED, comms[1], &matched, MPI_STATUS_IGNORE);
    await("resting");
    broadcast();
    for (int i = 0; i < MANY + MANY_SHORT; i++)
        send(i >= MANY, FLOOD + i, i < MANY ? EAGER : 1, 1);
    for (int comm = 0; comm < COMMS; comm++)
        receive(comm, ANSWERED, LONG);
    puts("waiting");
    await("go");
    for (int comm = 0; comm < COMMS; comm++)
        receive(comm, HELD, LONG);
    int *words = prepare(LONG, 1, 7 * MATCHED + 1, 0)->words;
    MPI_Imrecv(words, LONG, MPI_INT, &matched, &requests[started - 1]);
}

static void play_resting_rank(void)
{
    for (int comm = 0; comm < COMMS; comm++) {
        send(comm, HELD, LONG, 1);
        send(comm, ANSWERED, LONG, 2);
    }
    send(1, MATCHED, LONG, 1);
    close(creat("resting", 0600));
    await("go");
    broadcast();
    for (int i = 0; i < MANY + MANY_SHORT; i++)
        receive(i >= MANY, FLOOD + i, i < MANY ? EAGER : 1);
}

int main(void)
{
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    for (int comm = 0; comm < COMMS; comm++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[comm]);
    require(pthread_create(&thread, NULL, join_channels, NULL) == 0 && pthread_join(thread, NULL) == 0, "no thread");
    (rank ? play_resting_rank : play_busy_rank)();
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    for (struct transfer *transfer = transfers; transfer < transfers + started; transfer++) {
        for (int i = 0; i < transfer->count; i++)
            require(transfer->words[(size_t)i * transfer->stride] == transfer->first + i, "a word is wrong");
        MPI_Free_mem(transfer->words);
    }
    return MPI_Finalize();
}
