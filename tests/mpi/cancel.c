/* An operation is either cancelled or carried out, never both, and the messages around it keep their order.
 * ranks: 1 2 3
 * gpu: 2 */
#include "payload.h"

enum { DATA, VERDICT };

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void unmatched_receive(int length, int source, int tag)
{
    struct payload unused = payload_plain(length), room = payload_plain(length);
    MPI_Request plain, persistent;
    MPI_Irecv(unused.data, length, MPI_BYTE, source, tag, MPI_COMM_WORLD, &plain);
    MPI_Recv_init(room.data, length, MPI_BYTE, source, tag, MPI_COMM_WORLD, &persistent);
    MPI_Start(&persistent);
    CHECK(cancel(&persistent) && cancel(&plain), "a receive that nothing matches was not cancelled");
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Start(&persistent);
    send_message(1, length, next_rank(), DATA);
    for (int done = 0; !done;)
        MPI_Request_get_status(persistent, &done, MPI_STATUS_IGNORE);
    CHECK(!cancel(&persistent), "a complete receive was cancelled");
    MPI_Request_free(&persistent);
    payload_consume(unused, 0, 0);
    payload_consume(room, 1, length);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void receive_races_with_message(int length)
{
    struct payload sent = payload_message(2, length), room = payload_plain(length);
    MPI_Request send, receive;
    MPI_Irecv(room.data, length, MPI_BYTE, previous_rank(), DATA, MPI_COMM_WORLD, &receive);
    MPI_Isend(sent.data, length, MPI_BYTE, next_rank(), DATA, MPI_COMM_WORLD, &send);
    for (int polls = random_below(4); polls > 0; polls--)
        message_waits(MPI_ANY_SOURCE, VERDICT);
    bool cancelled = cancel(&receive);
    payload_consume(room, 2, cancelled ? 0 : length);
    if (cancelled)
        receive_message(2, length, previous_rank(), DATA);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    payload_free(sent);
}

/* Cancels the second of three sends. With `posted`, its receive may be there first. */
static void middle_send(int length, bool synchronous, bool posted)
{
    struct payload sent[3], rooms[2];
    MPI_Request sends[3], receives[2];
    for (int i = 0; i < 2; i++)
        rooms[i] = payload_plain(length);
    for (int i = 0; posted && i < 2; i++)
        MPI_Irecv(rooms[i].data, length, MPI_BYTE, previous_rank(), DATA, MPI_COMM_WORLD, &receives[i]);
    for (int i = 0; i < 3; i++) {
        sent[i] = payload_message(i, length);
        (synchronous ? MPI_Issend : MPI_Isend)(sent[i].data, length, MPI_BYTE, next_rank(), DATA, MPI_COMM_WORLD,
                                               &sends[i]);
    }
    int cancelled = cancel(&sends[1]);
    CHECK(cancelled || posted || !synchronous, "a synchronous send of %d bytes completed with no receive", length);
    payload_free(sent[1]);
    MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, next_rank(), VERDICT, previous_rank(), VERDICT, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);

    for (int i = 0; !posted && i < 2; i++)
        MPI_Irecv(rooms[i].data, length, MPI_BYTE, previous_rank(), DATA, MPI_COMM_WORLD, &receives[i]);
    MPI_Waitall(2, receives, MPI_STATUSES_IGNORE);
    payload_consume(rooms[0], 0, length);
    payload_consume(rooms[1], cancelled ? 2 : 1, length);
    if (!cancelled)
        receive_message(2, length, previous_rank(), DATA);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    payload_free(sent[0]);
    payload_free(sent[2]);
    CHECK(!message_waits(MPI_ANY_SOURCE, DATA), "a cancelled message of %d bytes arrived", length);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    test_start();
    for (int i = 0; i < LENGTH(typical_lengths); i++) {
        int length = typical_lengths[i];
        unmatched_receive(length, previous_rank(), DATA);
        unmatched_receive(length, MPI_ANY_SOURCE, MPI_ANY_TAG);
        for (int round = 0; round < scaled(12); round++)
            receive_races_with_message(length);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int round = 0; round < scaled(12); round++)
            middle_send(length, round & 1, round & 2);
    }
    return test_finish();
}
