/* One call of each collective that can go through shared memory, against the bits that it must give. */
#pragma once

#include "check.h"

#include <stdbool.h>

enum { MOST = 60000, ROOM = 180000, LONG_BLOCK = 8193 };
enum call {
    ALLREDUCE,
    BCAST,
    ALLGATHER,
    ALLTOALL,
    REDUCE,
    EQUAL_SHARES,
    UNEQUAL_SHARES,
    SCAN,
    ALLGATHERV,
    ALLTOALLV,
    ROOTED,
    BARRIER,
    CALLS
};

static double in[ROOM], out[ROOM];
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

static void check_scan(MPI_Comm comm, int rank, int count, bool in_place, bool inclusive)
{
    (inclusive ? MPI_Scan : MPI_Exscan)(in_place ? MPI_IN_PLACE : in, out, count, MPI_DOUBLE, MPI_SUM, comm);
    for (int i = 0; i < count && (rank || inclusive); i++)
        CHECK(out[i] == tree_sum(0, rank + inclusive, i), "element %d of %d", i, count);
}

/* What two ranks exchange: nothing, part of `block`, or all of it. */
static int share_between(int one, int other, int block)
{
    return block * ((one + other + round_number) % 4) / 3;
}

/* The blocks lie in reverse order, with gaps. */
static void check_unequal_blocks(MPI_Comm comm, int rank, int size, int block, bool in_place, bool gathers)
{
    int *counts = test_allocate(2 * sizeof(int) * size), *places = counts + size;
    for (int i = 0; i < size; i++) {
        counts[i] = share_between(i, gathers ? 0 : rank, block);
        places[i] = (size - 1 - i) * block;
    }
    fill(out, size * block, rank);
    fill(in, size * block, rank);
    if (gathers)
        MPI_Allgatherv(in_place ? MPI_IN_PLACE : in + places[rank], counts[rank], MPI_DOUBLE, out, counts, places,
                       MPI_DOUBLE, comm);
    else
        MPI_Alltoallv(in_place ? MPI_IN_PLACE : in, counts, places, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, comm);
    for (int from = 0; from < size; from++)
        for (int i = 0; i < block; i++)
            CHECK(out[places[from] + i] == (i < counts[from] ? value(from, places[gathers ? from : rank] + i)
                                                             : value(rank, places[from] + i)),
                  "element %d of %d from rank %d", i, block, from);
    free(counts);
}

/* A gather, and a scatter back. Now and then, one rank's elements are not contiguous. */
static void check_rooted(MPI_Comm comm, int rank, int size, int count, bool in_place)
{
    int root = count % size, block = LONG_BLOCK + count % 100, stride = count / size % (2 * size) == rank ? 2 : 1;
    MPI_Datatype element;
    MPI_Type_create_resized(MPI_DOUBLE, 0, (MPI_Aint)sizeof(double) * stride, &element);
    MPI_Type_commit(&element);
    void *own = in_place && rank == root ? MPI_IN_PLACE : in;
    for (int i = 0; i < block; i++)
        in[(ptrdiff_t)i * stride] = out[rank * block + i] = value(rank, i);
    MPI_Gather(own, block, element, out, block, MPI_DOUBLE, root, comm);
    for (int i = 0; rank == root && i < block * size; i++) {
        CHECK(out[i] == value(i / block, i % block), "element %d of %d", i, block);
        out[i] = -out[i];
    }
    MPI_Scatter(out, block, MPI_DOUBLE, own, block, element, root, comm);
    for (int i = 0; own == in && i < block; i++)
        CHECK(in[(ptrdiff_t)i * stride] == -value(rank, i), "element %d of %d", i, block);
    MPI_Type_free(&element);
}

static void check_one(MPI_Comm comm, enum call choice, int count, bool in_place)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int block = count / size;
    fill(in_place || choice == BCAST ? out : in, count, rank);
    if (choice == ALLREDUCE) {
        MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, count, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(size, 0, count);
    } else if (choice == BCAST) {
        MPI_Bcast(out, count, MPI_DOUBLE, count % size, comm);
        for (int i = 0; i < count; i++)
            CHECK(out[i] == value(count % size, i), "element %d of %d", i, count);
    } else if (choice == ALLGATHER) {
        fill(in_place ? out + (ptrdiff_t)rank * block : in, block, rank);
        MPI_Allgather(in_place ? MPI_IN_PLACE : in, block, MPI_DOUBLE, out, block, MPI_DOUBLE, comm);
        for (int i = 0; i < block * size; i++)
            CHECK(out[i] == value(i / block, i % block), "element %d of %d", i, count);
    } else if (choice == ALLTOALL) {
        MPI_Alltoall(in_place ? MPI_IN_PLACE : in, block, MPI_DOUBLE, out, block, MPI_DOUBLE, comm);
        for (int i = 0; i < block * size; i++)
            CHECK(out[i] == value(i / block, rank * block + i % block), "element %d of %d", i, count);
    } else if (choice == REDUCE) {
        bool is_root = rank == count % size;
        MPI_Reduce(!in_place ? in
                   : is_root ? MPI_IN_PLACE
                             : out,
                   is_root ? out : NULL, count, MPI_DOUBLE, MPI_SUM, count % size, comm);
        check_sums(size, 0, is_root ? count : 0);
    } else if (choice == EQUAL_SHARES) {
        MPI_Reduce_scatter_block(in_place ? MPI_IN_PLACE : in, out, block, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(size, rank * block, block);
    } else if (choice == UNEQUAL_SHARES) {
        check_unequal_shares(comm, rank, size, count, in_place);
    } else if (choice == SCAN) {
        check_scan(comm, rank, count % 16, in_place, round_number % 2);
    } else if (choice == ALLGATHERV || choice == ALLTOALLV) {
        check_unequal_blocks(comm, rank, size, block, in_place, choice == ALLGATHERV);
    } else if (choice == ROOTED) {
        check_rooted(comm, rank, size, count, in_place);
    } else {
        MPI_Barrier(comm);
    }
}
