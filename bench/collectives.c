/* Rows for collectives. The root moves on at each step, so that no rank runs ahead of the others. */
#include "bench.h"

#include <stdlib.h>

static int next_root(void)
{
    static int root;
    return root = (root + 1) % ranks;
}

static void barrier(int bytes)
{
    (void)bytes;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(int bytes)
{
    int root = next_root();
    produce(outgoing, rank == root ? bytes : 0);
    MPI_Bcast(rank == root ? outgoing : incoming, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    consume(incoming, rank == root ? 0 : bytes);
}

static void reduce(int bytes)
{
    int root = next_root();
    produce(outgoing, bytes);
    MPI_Reduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
    consume(incoming, rank == root ? bytes : 0);
}

static void allreduce(int bytes)
{
    produce(outgoing, bytes);
    MPI_Allreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    consume(incoming, bytes);
}

static void nonblocking_allreduce(int bytes)
{
    MPI_Request request;
    produce(outgoing, bytes);
    MPI_Iallreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    consume(incoming, bytes);
}

static void allgather(int bytes)
{
    produce(outgoing, bytes);
    MPI_Allgather(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
    consume(incoming, ranks * bytes);
}

static void allgatherv(int bytes)
{
    int *counts = malloc(sizeof(int) * 2 * ranks), *places = counts + ranks;
    for (int i = 0; i < ranks; i++) {
        counts[i] = bytes;
        places[i] = i * bytes;
    }
    produce(outgoing, bytes);
    MPI_Allgatherv(outgoing, bytes, MPI_BYTE, incoming, counts, places, MPI_BYTE, MPI_COMM_WORLD);
    consume(incoming, ranks * bytes);
    free(counts);
}

static void alltoall(int bytes)
{
    produce(outgoing, ranks * bytes);
    MPI_Alltoall(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
    consume(incoming, ranks * bytes);
}

/* A block has a quarter, a half, three quarters or all of the bytes. */
static void alltoallv(int bytes)
{
    int *counts = malloc(sizeof(int) * 2 * ranks), *places = counts + ranks;
    for (int i = 0; i < ranks; i++) {
        counts[i] = bytes - (rank + i) % 4 * (bytes / 4);
        places[i] = i * bytes;
        produce(outgoing + places[i], counts[i]);
    }
    MPI_Alltoallv(outgoing, counts, places, MPI_BYTE, incoming, counts, places, MPI_BYTE, MPI_COMM_WORLD);
    consume(incoming, ranks * bytes);
    free(counts);
}

static void gather_at(int root, int bytes)
{
    produce(outgoing, bytes);
    MPI_Gather(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void gather(int bytes)
{
    int root = next_root();
    gather_at(root, bytes);
    consume(incoming, rank == root ? ranks * bytes : 0);
}

static void scatter(int bytes)
{
    int root = next_root();
    produce(outgoing, rank == root ? ranks * bytes : 0);
    MPI_Scatter(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    consume(incoming, bytes);
}

static void reduce_scatter(int bytes)
{
    produce(outgoing, ranks * bytes);
    MPI_Reduce_scatter_block(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    consume(incoming, bytes);
}

/* The same results, composed from other calls. */

static void scatter_and_allgather(int bytes)
{
    int root = next_root(), block = (bytes + ranks - 1) / ranks;
    produce(incoming, rank == root ? bytes : 0);
    MPI_Scatter(incoming, block, MPI_BYTE, rank == root ? MPI_IN_PLACE : incoming + rank * block, block, MPI_BYTE, root,
                MPI_COMM_WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, incoming, block, MPI_BYTE, MPI_COMM_WORLD);
    consume(incoming, rank == root ? 0 : bytes);
}

static void reduce_and_broadcast(int bytes)
{
    produce(outgoing, bytes);
    MPI_Reduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Bcast(incoming, bytes / 8, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    consume(incoming, bytes);
}

static void gather_and_broadcast(int bytes)
{
    gather_at(0, bytes);
    MPI_Bcast(incoming, ranks * bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    consume(incoming, ranks * bytes);
}

static void allreduce_of_blocks(int bytes)
{
    produce(outgoing, ranks * bytes);
    MPI_Allreduce(outgoing, incoming, bytes / 8 * ranks, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    consume(incoming + rank * bytes, bytes);
}

static void broadcast_of_blocks(int bytes)
{
    broadcast(ranks * bytes);
}

static void sends_and_receives(int bytes)
{
    MPI_Request *requests = malloc(sizeof(MPI_Request) * 2 * ranks);
    produce(outgoing, ranks * bytes);
    for (int i = 0; i < ranks; i++) {
        int from = (rank + ranks - i) % ranks, to = (rank + i) % ranks;
        MPI_Irecv(incoming + from * bytes, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(outgoing + to * bytes, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD, &requests[ranks + i]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    consume(incoming, ranks * bytes);
    free(requests);
}

const struct swept swept_collectives[] = {
    {"broadcast", broadcast, scatter_and_allgather, 1, 1},
    {"reduce", reduce, allreduce, 1, 8},
    {"allreduce", allreduce, reduce_and_broadcast, 1, 8},
    {"gather", gather, allgather, ONE_A_RANK, 1},
    {"scatter", scatter, broadcast_of_blocks, ONE_A_RANK, 1},
    {"allgather", allgather, gather_and_broadcast, ONE_A_RANK, 1},
    {"allgatherv", allgatherv, allgather, ONE_A_RANK, 1},
    {"alltoall", alltoall, sends_and_receives, ONE_A_RANK, 1},
    {"reduce-scatter", reduce_scatter, allreduce_of_blocks, ONE_A_RANK, 8},
    {0},
};

void suite_collectives(void)
{
    measure("barrier", barrier, 0, 1);
    for (int bytes = 8; bytes <= 2 * MIB; bytes *= 512) {
        measure_bytes("broadcast", broadcast, bytes, 1);
        measure_bytes("reduce", reduce, bytes, 1);
        measure_bytes("allreduce", allreduce, bytes, 1);
    }
    measure_bytes("nonblocking allreduce", nonblocking_allreduce, 8, 1);
    for (int bytes = 8; bytes <= 32 * KIB && bytes <= buffer_bytes / ranks; bytes *= 64) {
        measure_bytes("allgather", allgather, bytes, 1);
        measure_bytes("alltoall", alltoall, bytes, 1);
    }
}

void suite_crowded(void)
{
    measure("crowded barrier", barrier, 0, 1);
    measure_bytes("crowded allreduce", allreduce, 8, 1);
    measure_bytes("crowded allreduce", allreduce, 64 * KIB, 1);
    measure_bytes("crowded alltoall", alltoall, 512, 1);
    measure_bytes("crowded halo", halo, 4 * KIB, 1);
}

void suite_noisy(void)
{
    measure_means();
    measure("noisy barrier", barrier, 0, 1);
    measure_bytes("noisy allreduce", allreduce, 32 * KIB, 1);
    measure_bytes("noisy halo", halo, 4 * KIB, 1);
    measure_bytes("noisy halo", halo, 128 * KIB, 1);
}

void suite_twins(void)
{
    measure_means();
    measure("twin barrier", barrier, 0, 1);
    measure_bytes("twin halo", halo, 4 * KIB, 1);
}

void suite_hosts(void)
{
    alltoall(buffer_bytes / ranks); /* connects every pair, which each new root would otherwise pay for */
    measure("hosts barrier", barrier, 0, 1);
    for (int bytes = 8; bytes <= 2 * MIB; bytes *= 512) {
        measure_bytes("hosts broadcast", broadcast, bytes, 1);
        measure_bytes("hosts allreduce", allreduce, bytes, 1);
    }
    for (int bytes = 256; bytes <= 64 * KIB && bytes <= buffer_bytes / ranks; bytes *= 256) {
        measure_bytes("hosts alltoall", alltoall, bytes, 1);
        measure_bytes("hosts alltoallv", alltoallv, bytes, 1);
        measure_bytes("hosts allgatherv", allgatherv, bytes, 1);
    }
}

void measure_irregular_collectives(void)
{
    for (int bytes = 512; bytes <= 128 * KIB && bytes <= buffer_bytes / ranks; bytes *= 256) {
        measure_bytes("alltoallv", alltoallv, bytes, 1);
        measure_bytes("allgatherv", allgatherv, bytes, 1);
        measure_bytes("gather", gather, bytes, 1);
        measure_bytes("scatter", scatter, bytes, 1);
        measure_bytes("reduce-scatter", reduce_scatter, bytes, 1);
    }
}
