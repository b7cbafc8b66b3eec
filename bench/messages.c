/* Rows for plain messages, between ranks 0 and 1 or round a ring. */
#include "bench.h"

enum { MOST_IN_FLIGHT = 64 };

void ping_pong(int bytes)
{
    for (int sender = 0; rank < 2 && sender < 2; sender++)
        if (rank == sender) {
            produce(outgoing, bytes);
            MPI_Send(outgoing, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(incoming, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            consume(incoming, bytes);
        }
}

static int in_flight(int bytes)
{
    return bytes > buffer_bytes / MOST_IN_FLIGHT ? buffer_bytes / bytes : MOST_IN_FLIGHT;
}

/* Messages one way, each in a buffer of its own, and then one answer. */
static void stream(int bytes)
{
    MPI_Request requests[MOST_IN_FLIGHT];
    int count = in_flight(bytes);
    if (rank == 0) {
        for (int i = 0; i < count; i++) {
            produce(outgoing + i * bytes, bytes);
            MPI_Isend(outgoing + i * bytes, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(incoming, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        for (int i = 0; i < count; i++)
            MPI_Irecv(incoming + i * bytes, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        consume(incoming, count * bytes);
        MPI_Send(outgoing, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
}

void halo_start(int bytes, MPI_Request requests[4])
{
    int neighbours[2] = {(rank + 1) % ranks, (rank + ranks - 1) % ranks};
    for (int side = 0; side < 2; side++)
        MPI_Irecv(incoming + side * bytes, bytes, MPI_BYTE, neighbours[1 - side], side, MPI_COMM_WORLD,
                  &requests[side]);
    produce(outgoing, 2 * bytes);
    for (int side = 0; side < 2; side++)
        MPI_Isend(outgoing + side * bytes, bytes, MPI_BYTE, neighbours[side], side, MPI_COMM_WORLD,
                  &requests[2 + side]);
}

void halo_finish(int bytes, MPI_Request requests[4])
{
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    consume(incoming, 2 * bytes);
}

void halo(int bytes)
{
    MPI_Request requests[4];
    halo_start(bytes, requests);
    halo_finish(bytes, requests);
}

void suite_messages(void)
{
    for (int bytes = 8; bytes <= 8 * MIB; bytes *= 32)
        measure_bytes("latency", ping_pong, bytes, 2);
    measure_bytes("message rate", stream, 8, in_flight(8));
    for (int bytes = 4 * KIB; bytes <= MIB; bytes *= 16)
        measure_bytes("bandwidth", stream, bytes, in_flight(bytes));
    for (int bytes = 128; bytes <= 128 * KIB; bytes *= 32)
        measure_bytes("halo", halo, bytes, 1);
}

static void exchange(int bytes)
{
    produce(outgoing, bytes);
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, (rank + 1) % ranks, 0, incoming, bytes, MPI_BYTE,
                 (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    consume(incoming, bytes);
}

const struct swept swept_messages[] = {
    {"ping-pong", ping_pong, 0, 1, 1},
    {"exchange", exchange, 0, 1, 1},
    {"halo", halo, 0, 2, 1},
    {"stream", stream, 0, MOST_IN_FLIGHT, 1},
    {0},
};
