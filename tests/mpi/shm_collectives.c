/* Collectives through shared memory, on more short-lived communicators than a rank has areas for.
 * ranks: 2 3 11
 * variant: TUTTI_CROWDED=no
 * variant: TUTTI_CROWDED=no TUTTI_SPIN_TIME=0 */
#include "check.h"

#include <stdbool.h>

enum { COMMS = 11, MOST = 60000 };

static double in[MOST], out[MOST];
static int round_number;

/* Sums of these depend on the order of the additions. */
static double value(int rank, int index)
{
    uint64_t state = (uint64_t)round_number << 40 | (uint64_t)rank << 20 | (uint64_t)index;
    return (double)(int64_t)random_next(&state) / (double)(1 + random_next(&state) % 1000000);
}

static double tree_sum(int first, int count, int index)
{
    int half = 1;
    while (2 * half < count)
        half *= 2;
    return count == 1 ? value(first, index)
                      : tree_sum(first, half, index) + tree_sum(first + half, count - half, index);
}

static void fill(double *values, int count, int rank)
{
    for (int i = 0; i < count; i++)
        values[i] = value(rank, i);
}

static void check_sums(int size, int first, int count)
{
    for (int i = 0; i < count; i += 1 + count / 300)
        CHECK(out[i] == tree_sum(0, size, first + i), "element %d of %d", i, count);
    CHECK(!count || out[count - 1] == tree_sum(0, size, first + count - 1), "the last element of %d", count);
}

/* The shares grow with the rank, and the first ones are empty when there is little to share. */
static void check_unequal_shares(MPI_Comm comm, int rank, int size, int count, bool in_place)
{
    int *counts = test_allocate(sizeof(int) * size);
    for (int i = 0; i < size; i++)
        counts[i] = count * (i + 1) * (i + 1) / size / size - count * i * i / size / size;
    MPI_Reduce_scatter(in_place ? MPI_IN_PLACE : in, out, counts, MPI_DOUBLE, MPI_SUM, comm);
    check_sums(size, count * rank * rank / size / size, counts[rank]);
    free(counts);
}

static void check_one(MPI_Comm comm, int choice, int count, bool in_place)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int block = count / size;
    fill(in_place || choice == 1 ? out : in, count, rank);
    if (choice == 0) {
        MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, count, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(size, 0, count);
    } else if (choice == 1) {
        MPI_Bcast(out, count, MPI_DOUBLE, count % size, comm);
        for (int i = 0; i < count; i++)
            CHECK(out[i] == value(count % size, i), "element %d of %d", i, count);
    } else if (choice == 2) {
        fill(in_place ? out + (ptrdiff_t)rank * block : in, block, rank);
        MPI_Allgather(in_place ? MPI_IN_PLACE : in, block, MPI_DOUBLE, out, block, MPI_DOUBLE, comm);
        for (int i = 0; i < block * size; i++)
            CHECK(out[i] == value(i / block, i % block), "element %d of %d", i, count);
    } else if (choice == 3) {
        MPI_Alltoall(in_place ? MPI_IN_PLACE : in, block, MPI_DOUBLE, out, block, MPI_DOUBLE, comm);
        for (int i = 0; i < block * size; i++)
            CHECK(out[i] == value(i / block, rank * block + i % block), "element %d of %d", i, count);
    } else if (choice == 4) {
        bool is_root = rank == count % size;
        MPI_Reduce(!in_place ? in
                   : is_root ? MPI_IN_PLACE
                             : out,
                   is_root ? out : NULL, count, MPI_DOUBLE, MPI_SUM, count % size, comm);
        check_sums(size, 0, is_root ? count : 0);
    } else if (choice == 5) {
        MPI_Reduce_scatter_block(in_place ? MPI_IN_PLACE : in, out, block, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(size, rank * block, block);
    } else if (choice == 6) {
        check_unequal_shares(comm, rank, size, count, in_place);
    } else {
        MPI_Barrier(comm);
    }
}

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

int main(void)
{
    static const int counts[] = {2, 14, 100, 1200, MOST};
    MPI_Comm comms[COMMS];
    test_start();
    disagreement_is_an_error_on_every_rank();
    for (int i = 0; i < COMMS; i++)
        comms[i] = random_comm();
    for (round_number = 0; round_number < scaled(1000); round_number++) {
        MPI_Comm *comm = &comms[random_below(COMMS)];
        int choice = random_below(8), count = random_below(counts[random_below(LENGTH(counts))]);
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
