/* Rows for what applications do beyond single operations: polling, probing, and computing while messages move. */
#include "bench.h"

#include <string.h>

enum { POLLED_REQUESTS = 16, COMPUTING_MICROSECONDS = 200, UNUSED_TAG = 99 };

static MPI_Request polled[POLLED_REQUESTS];

static void compute(void)
{
    for (double end = MPI_Wtime() + COMPUTING_MICROSECONDS / 1e6; MPI_Wtime() < end;)
        continue;
}

static void halo_around_computing(int bytes)
{
    MPI_Request requests[4];
    halo_start(bytes, requests);
    compute();
    halo_finish(bytes, requests);
}

static void allreduce_around_computing(int bytes)
{
    MPI_Request request;
    produce(outgoing, bytes);
    MPI_Iallreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    compute();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    consume(incoming, bytes);
}

static void test_any(int count)
{
    MPI_Testany(count, polled, &(int){0}, &(int){0}, MPI_STATUS_IGNORE);
}

static void probe(int tag)
{
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void measure_empty_polls(void)
{
    for (int i = 0; i < POLLED_REQUESTS; i++)
        MPI_Irecv(incoming + i, 1, MPI_BYTE, MPI_ANY_SOURCE, UNUSED_TAG, MPI_COMM_WORLD, &polled[i]);
    measure("test of 16 requests, in vain", test_any, POLLED_REQUESTS, 1);
    measure("probe, in vain", probe, UNUSED_TAG, 1);
    for (int i = 0; i < POLLED_REQUESTS; i++)
        MPI_Cancel(&polled[i]);
    MPI_Waitall(POLLED_REQUESTS, polled, MPI_STATUSES_IGNORE);
}

/* The receiver does not know the size, as with mpi4py's objects. */
static void probed_ping_pong(int bytes)
{
    for (int sender = 0; rank < 2 && sender < 2; sender++)
        if (rank == sender) {
            produce(outgoing, bytes);
            MPI_Send(outgoing, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Message message;
            MPI_Status status;
            int count;
            MPI_Mprobe(sender, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
            MPI_Get_count(&status, MPI_BYTE, &count);
            MPI_Mrecv(incoming, count, MPI_BYTE, &message, MPI_STATUS_IGNORE);
            consume(incoming, count);
        }
}

static void measure_allocated_memory(void)
{
    char *usual_outgoing = outgoing, *usual_incoming = incoming;
    MPI_Alloc_mem(buffer_bytes, MPI_INFO_NULL, &outgoing);
    MPI_Alloc_mem(buffer_bytes, MPI_INFO_NULL, &incoming);
    memset(outgoing, 0, buffer_bytes);
    memset(incoming, 0, buffer_bytes);
    for (int bytes = 256 * KIB; bytes <= 8 * MIB; bytes *= 32)
        measure_bytes("latency in allocated memory", ping_pong, bytes, 2);
    measure_bytes("halo in allocated memory", halo, 128 * KIB, 1);
    MPI_Free_mem(outgoing);
    MPI_Free_mem(incoming);
    outgoing = usual_outgoing;
    incoming = usual_incoming;
}

void suite_patterns(void)
{
    measure_irregular_collectives();
    measure_empty_polls();
    for (int bytes = 256; bytes <= 128 * KIB; bytes *= 512)
        measure_bytes("probed latency", probed_ping_pong, bytes, 2);
    measure_bytes("halo around computing", halo_around_computing, 512 * KIB, 1);
    measure_bytes("allreduce around computing", allreduce_around_computing, 512 * KIB, 1);
    measure_allocated_memory();
}
