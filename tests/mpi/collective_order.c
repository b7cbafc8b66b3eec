/* Blocking collectives match only blocking ones, wherever each rank starts its nonblocking ones among them. MPI forbids
 * such orders, but MPICH and Open MPI bear with them, and mpi4py's substitute for MPIX_Comm_iagree relies on that.
 * ranks: 2 3 5
 * variant: TUTTI_SPIN_TIME=0
 */
#include "check.h"

enum { CALLS = 4, MOST_MICROSECONDS = 500 };

static int sum_for(int call)
{
    return call * world_size + world_size * (world_size - 1) / 2;
}

static void blocking_call(int call, int kind, int root, MPI_Comm comm)
{
    int value = call + world_rank;
    if (kind == 0) {
        MPI_Bcast(&value, 1, MPI_INT, root, comm);
        CHECK_EQUAL(value, call + root);
    } else {
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(value, sum_for(call));
    }
}

/* `own` is a stream of random numbers that differs between ranks. */
static void interleave(MPI_Comm comm, uint64_t *own)
{
    int sums[CALLS], blocking = 0, started = 0;
    MPI_Request requests[CALLS];
    while (blocking < CALLS || started < CALLS) {
        if (random_next(own) % 8 == 0)
            sleep_microseconds((long)(random_next(own) % MOST_MICROSECONDS));
        if (blocking == CALLS || (started < CALLS && random_next(own) % 2)) {
            sums[started] = CALLS + started + world_rank;
            MPI_Iallreduce(MPI_IN_PLACE, &sums[started], 1, MPI_INT, MPI_SUM, comm, &requests[started]);
            started++;
        } else {
            int kind = random_below(2);
            blocking_call(blocking++, kind, random_below(world_size), comm);
        }
    }
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int call = 0; call < CALLS; call++)
        CHECK_EQUAL(sums[call], sum_for(CALLS + call));
}

int main(void)
{
    test_start();
    uint64_t own = random_state + 1000003 * (uint64_t)(world_rank + 1);
    for (int round = 0; round < scaled(10); round++) {
        /* A new communicator uses messages, and later shared memory. */
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int turn = 0; turn < 10; turn++)
            interleave(comm, &own);
        MPI_Comm_free(&comm);
    }
    return test_finish();
}
