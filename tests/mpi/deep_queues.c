/* Very long queues are matched from the far end. A search through them would not end within the time limit.
 * ranks: 1 2
 * marks: large */
#include "payload.h"

enum { DEPTH = 150000 };

static int sent[DEPTH], received[DEPTH];
static MPI_Request requests[2 * DEPTH];

static void post_receives(int source)
{
    for (int tag = DEPTH - 1; tag >= 0; tag--)
        MPI_Irecv(&received[tag], 1, MPI_INT, source, tag, MPI_COMM_WORLD, &requests[DEPTH + tag]);
}

static void exchange(int source, bool receives_first, bool synchronous)
{
    if (receives_first) {
        post_receives(source);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int tag = 0; tag < DEPTH; tag++) {
        sent[tag] = random_below(1 << 30);
        (synchronous ? MPI_Issend : MPI_Isend)(&sent[tag], 1, MPI_INT, next_rank(), tag, MPI_COMM_WORLD,
                                               &requests[tag]);
    }
    if (!receives_first) {
        MPI_Probe(source, DEPTH - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        post_receives(source);
    }
    MPI_Waitall(2 * DEPTH, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; tag < DEPTH; tag++)
        CHECK_EQUAL(received[tag], sent[tag]);
}

/* Rank 0 sleeps again and again, while it holds many unexpected messages and has many broadcasts pending. */
static void sleep_among_broadcasts(void)
{
    enum { BROADCASTS = 10000, SLEEPS = 20 };
    for (int i = 0; world_rank == 0 && i < BROADCASTS; i++)
        MPI_Ibcast(&received[i], 1, MPI_INT, 1, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; world_rank == 1 && i < DEPTH; i++)
        MPI_Isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[DEPTH + i]);
    for (int i = 0; i < SLEEPS; i++) {
        sleep_microseconds(world_rank ? 5000 : 0);
        MPI_Sendrecv(NULL, 0, MPI_INT, !world_rank, 1, NULL, 0, MPI_INT, !world_rank, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    for (int i = 0; world_rank == 0 && i < DEPTH; i++)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; world_rank == 1 && i < BROADCASTS; i++)
        MPI_Ibcast(&sent[i], 1, MPI_INT, 1, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(BROADCASTS, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(world_rank ? DEPTH : 0, requests + DEPTH, MPI_STATUSES_IGNORE);
    for (int i = 0; world_rank == 0 && i < BROADCASTS; i++)
        CHECK_EQUAL(received[i], sent[i]);
}

int main(void)
{
    test_start();
    if (world_size == 2) {
        for (int i = 0; i < DEPTH; i++)
            sent[i] = i + 1;
        sleep_among_broadcasts();
    }
    for (int bits = 0; bits < 8; bits++)
        exchange(bits & 1 ? MPI_ANY_SOURCE : previous_rank(), bits & 2, bits & 4);
    return test_finish();
}
