/* A rank that is sent far more than its limit while it looks for something else holds back the senders.
 * ranks: 2 4
 * marks: large */
#include "payload.h"

#include <sys/resource.h>
#include <sys/socket.h>

enum { DATA, NEVER_SENT, TURN, ALLOWED_GROWTH_KIB = 16 << 10 };

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void flood(int words, int messages)
{
    int *data = test_allocate(words * sizeof *data);
    for (int i = 0; world_rank > 0 && i < messages; i++) {
        data[0] = data[words - 1] = i;
        MPI_Send(data, words, MPI_INT, 0, DATA, MPI_COMM_WORLD);
    }
    if (world_rank == 0) {
        long before = peak_kib();
        for (double end = MPI_Wtime() + 0.3; MPI_Wtime() < end;)
            CHECK(!message_waits(MPI_ANY_SOURCE, NEVER_SENT), "a message came from nowhere");
        for (int source = 1; source < world_size; source++)
            for (int i = 0; i < messages; i++) {
                MPI_Recv(data, words, MPI_INT, source, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                CHECK(data[0] == i && data[words - 1] == i, "message %d of rank %d is number %d", i, source, data[0]);
            }
        long growth = peak_kib() - before;
        CHECK(growth < ALLOWED_GROWTH_KIB, "messages of %d words took %ld KiB", words, growth);
    }
    free(data);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* On loopback, a socket would otherwise hold all that a sender may have under way. */
static void narrow_sockets(void)
{
    for (int descriptor = 3; descriptor < 256; descriptor++)
        setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){64 << 10}, sizeof(int));
}

/* The receiver is away, so the transport fills up in the middle of a burst. A send that has returned must have no more
 * need of its buffer. */
static void buffers_are_free_on_return(int words)
{
    int *data = test_allocate(words * sizeof *data), messages = (1 << 20) / words;
    for (int i = 0; world_rank == 1 && i < messages; i++) {
        data[0] = data[words - 1] = i;
        MPI_Send(data, words, MPI_INT, 0, DATA, MPI_COMM_WORLD);
    }
    if (world_rank == 0)
        sleep_microseconds(20000);
    for (int i = 0; world_rank == 0 && i < messages; i++) {
        MPI_Recv(data, words, MPI_INT, 1, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(data[0] == i && data[words - 1] == i, "message %d of %d words is number %d", i, words, data[0]);
    }
    free(data);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Programs rely on this, so the credit has to come back after a flood. */
static void small_sends_need_no_receive(void)
{
    for (int key = 0; key < 4; key++)
        send_message(key, 8192, next_rank(), DATA);
    for (int key = 0; key < 4; key++)
        receive_message(key, 8192, previous_rank(), DATA);
}

/* Rank 1's backlog keeps the limit passed. The small sends of rank 2 still need no receive: if they did, the job would
 * be deadlocked, since rank 0 takes them in the opposite order. */
static void others_are_not_held_back(void)
{
    enum { BACKLOG = 1000, BYTES = 4096, ROUNDS = 200 };
    static char bytes[BYTES];
    static MPI_Request requests[BACKLOG];
    if (world_size < 3)
        return;
    for (int i = 0; world_rank == 1 && i < BACKLOG; i++)
        MPI_Isend(bytes, BYTES, MPI_CHAR, 0, i < BACKLOG - 1 ? DATA : TURN, MPI_COMM_WORLD, &requests[i]);
    if (world_rank == 0)
        MPI_Probe(1, TURN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++)
        if (world_rank == 2) {
            send_message(round, BYTES, 0, DATA);
            send_message(round, 1, 0, TURN);
            receive_message(round, 1, 0, TURN);
        } else if (world_rank == 0) {
            receive_message(round, 1, 2, TURN);
            receive_message(round, BYTES, 2, DATA);
            send_message(round, 1, 2, TURN);
        }
    for (int i = 0; world_rank == 0 && i < BACKLOG; i++)
        MPI_Recv(bytes, BYTES, MPI_CHAR, 1, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(world_rank == 1 ? BACKLOG : 0, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    setenv("TUTTI_UNEXPECTED_LIMIT", "1M", 1);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD); /* A provider of libfabric takes its buffers at the first message. */
    others_are_not_held_back();
    flood(1, 400000);
    flood(250, 60000);
    flood(2048, 8000);
    flood(30000, 500);
    small_sends_need_no_receive();
    narrow_sockets();
    for (int words = 16384; words >= 2048; words /= 2)
        buffers_are_free_on_return(words);
    return test_finish();
}
