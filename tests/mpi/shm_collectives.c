/* Collectives through shared memory, on more short-lived communicators than a rank has areas for.
 * ranks: 2 3 11
 * variant: TUTTI_CROWDED=no
 * variant: TUTTI_CROWDED=no TUTTI_SPIN_TIME=0 TUTTI_KERNEL_COPY=false */
#include "shm_collectives.h"

enum { COMMS = 11 };

static MPI_Comm random_comm(void)
{
    MPI_Comm comm;
    int cut = random_below(2) ? world_size : random_below(world_size), sign = random_below(2) ? 1 : -1;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank < cut, sign * world_rank, &comm);
    return comm;
}

static void disagreement_is_an_error_on_every_rank(void)
{
    for (int i = 0; i < 20; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Op op = world_rank == world_size - 1 ? MPI_MAX : MPI_SUM;
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_DOUBLE, op, MPI_COMM_WORLD), MPI_ERR_NOT_SAME);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* As on other MPIs, `early` leaves the call before `late` has made it, or this would deadlock. */
static void check_leaves_early(MPI_Comm comm, enum call call, int count, int early, int late)
{
    if (world_rank == late)
        MPI_Recv(NULL, 0, MPI_INT, early, 0, comm, MPI_STATUS_IGNORE);
    check_one(comm, call, count, false);
    if (world_rank == early)
        MPI_Send(NULL, 0, MPI_INT, late, 0, comm);
}

/* The calls in the first pass include the one at which the ranks would agree on an area. The root is rank 0. */
static void early_ranks_leave_early(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int last = world_size - 1;
    for (int pass = 0; pass < 2; pass++) {
        for (round_number = 0; round_number < 9; round_number++) {
            check_leaves_early(comm, BCAST, world_size, 0, last);
            check_leaves_early(comm, REDUCE, world_size, last, 0);
            check_leaves_early(comm, SCAN, 1, 0, last);
        }
        MPI_Barrier(comm);
    }
    for (int gathers = 0; world_size > 2 && gathers < 2; gathers++) {
        if (world_rank == last)
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
        (gathers ? MPI_Gather : MPI_Scatter)(in, LONG_BLOCK, MPI_DOUBLE, out, LONG_BLOCK, MPI_DOUBLE, 0, comm);
        if (world_rank == 1)
            MPI_Send(NULL, 0, MPI_INT, last, 0, comm);
    }
    MPI_Comm_free(&comm);
}

int main(void)
{
    static const int counts[] = {2, 14, 100, 1200, MOST};
    MPI_Comm comms[COMMS];
    test_start();
    disagreement_is_an_error_on_every_rank();
    if (!is_checked()) /* where every collective waits */
        early_ranks_leave_early();
    for (int i = 0; i < COMMS; i++)
        comms[i] = random_comm();
    for (round_number = 0; round_number < scaled(1000); round_number++) {
        MPI_Comm *comm = &comms[random_below(COMMS)];
        int choice = random_below(CALLS), count = random_below(counts[random_below(LENGTH(counts))]);
        check_one(*comm, choice, count, random_below(2));
        if (random_below(50) == 0) {
            MPI_Comm_free(comm);
            *comm = random_comm();
        }
    }
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
    return test_finish();
}
