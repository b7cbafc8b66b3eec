/* Ranks that disagree on sizes all fail, even if some use shared memory and the others only wait for messages.
 * ranks: 2 3 9
 * marks: one-host
 * variant: TUTTI_CROWDED=no */
#include "check.h"

enum { MANY = 1 << 16, CALLS_BEFORE_SHM = 20 };

static int in[MANY], out[MANY];

static int reduce_to_a_short_root(int odd_one, MPI_Comm comm)
{
    return MPI_Reduce(in, out, world_rank == odd_one ? 1 : MANY, MPI_INT, MPI_SUM, odd_one, comm);
}

static int broadcast_from_a_long_root(int odd_one, MPI_Comm comm)
{
    return MPI_Bcast(out, world_rank == odd_one ? MANY : 1, MPI_INT, odd_one, comm);
}

static int scatter_the_same_shares_in_another_order(int odd_one, MPI_Comm comm)
{
    int *counts = test_allocate(sizeof(int) * world_size);
    for (int i = 0; i < world_size; i++)
        counts[i] = world_rank == odd_one ? world_size - i : i + 1;
    out[0] = -1;
    int error = MPI_Reduce_scatter(MPI_IN_PLACE, out, counts, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(out[0], -1);
    free(counts);
    return error;
}

/* The others have long been asleep, in messages, when the root comes. */
static int broadcast_from_a_late_root(int odd_one, MPI_Comm comm)
{
    sleep_microseconds(world_rank == odd_one ? 20000 : 0);
    return broadcast_from_a_long_root(odd_one, comm);
}

/* In shared memory only its receiver fails. By messages, that one may abandon the call, and so fail the others. */
static void check_unequal_block_is_refused(void)
{
    int *counts = test_allocate(3 * sizeof(int) * world_size), *expected = counts + world_size,
        *places = expected + world_size;
    for (int i = 0; i < world_size; i++) {
        counts[i] = world_rank == 0 && i == 1 ? 2 : 1;
        expected[i] = 1;
        places[i] = 2 * i;
    }
    for (int i = 0; i < CALLS_BEFORE_SHM; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int call = 0; call < 2; call++) {
        out[1] = -1;
        CHECK_ERROR(MPI_Alltoallv(in, counts, places, MPI_INT, out, expected, places, MPI_INT, MPI_COMM_WORLD),
                    world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_EQUAL(out[1], -1);
    }
    free(counts);
}

/* Short broadcasts put off the agreement on an area, which a call that has failed must not begin. */
static void check_fails_before_shm(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < CALLS_BEFORE_SHM; i++)
        MPI_Bcast(out, 1, MPI_INT, 0, comm);
    int error = MPI_Bcast(out, world_rank ? MANY : 1, MPI_INT, 0, comm);
    CHECK(!error == !world_rank, "error %d", error);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < CALLS_BEFORE_SHM; i++)
        CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void check_fails(int (*call)(int odd_one, MPI_Comm comm), int odd_one)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < CALLS_BEFORE_SHM; i++)
        MPI_Barrier(comm);
    CHECK_ERROR(call(odd_one, comm), MPI_ERR_NOT_SAME);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

int main(void)
{
    test_start();
    return_errors();
    check_unequal_block_is_refused();
    if (world_size == 2) /* They broadcast and reduce by messages. */
        return test_finish();
    for (int odd_one = 0; odd_one < world_size; odd_one++) {
        check_fails(reduce_to_a_short_root, odd_one);
        check_fails(broadcast_from_a_long_root, odd_one);
        check_fails(scatter_the_same_shares_in_another_order, odd_one);
    }
    check_fails_before_shm();
    check_fails(broadcast_from_a_late_root, 0);
    check_fails(broadcast_from_a_late_root, world_size - 1);
    return test_finish();
}
