/* The life of a request: null, inactive, restarted, and freed while still active.
 * ranks: 1 2 3 */
#include "payload.h"

enum { DATA, REPLY };

static void check_empty_and_spoil(MPI_Status *status)
{
    int cancelled;
    CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    MPI_Test_cancelled(status, &cancelled);
    CHECK(!cancelled, "an empty status says cancelled");
    memset(status, 0x55, sizeof *status);
}

static void nothing_to_wait_for(MPI_Request request)
{
    MPI_Request handle = request;
    MPI_Status status;
    int flags[4] = {0}, undefined[4] = {0}, index;
    MPI_Wait(&handle, &status);
    check_empty_and_spoil(&status);
    MPI_Test(&handle, &flags[0], &status);
    check_empty_and_spoil(&status);
    MPI_Request_get_status(handle, &flags[1], &status);
    check_empty_and_spoil(&status);
    MPI_Waitall(1, &handle, &status);
    check_empty_and_spoil(&status);
    MPI_Testall(1, &handle, &flags[2], &status);
    check_empty_and_spoil(&status);
    MPI_Waitany(1, &handle, &undefined[0], &status);
    check_empty_and_spoil(&status);
    MPI_Testany(1, &handle, &undefined[1], &flags[3], &status);
    check_empty_and_spoil(&status);
    MPI_Waitsome(1, &handle, &undefined[2], &index, &status);
    MPI_Testsome(1, &handle, &undefined[3], &index, &status);
    for (int i = 0; i < 4; i++)
        CHECK(flags[i] && undefined[i] == MPI_UNDEFINED, "flag %d is %d, and the index %d", i, flags[i], undefined[i]);
    CHECK(handle == request, "the handle changed");
}

static void testall_is_all_or_nothing(void)
{
    MPI_Request requests[2];
    int done, index;
    for (int tag = 0; tag < 2; tag++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Testany(2, requests, &index, &done, MPI_STATUS_IGNORE);
    CHECK(!done && index == MPI_UNDEFINED, "Testany gave %d and index %d", done, index);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    CHECK(!done && requests[0] != MPI_REQUEST_NULL, "Testall completed one request of two");
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
}

static int test_any(int count, MPI_Request *requests)
{
    int done, index;
    MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
    return done ? index : count;
}

/* What a test has found in an array does not outlast a change to the array, or to one of its requests. */
static void testany_sees_changes(void)
{
    MPI_Request requests[3];
    for (int tag = 0; tag < 3; tag++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_SELF);
    CHECK_EQUAL(test_any(2, requests), 2);
    CHECK_EQUAL(test_any(2, requests), 2);
    MPI_Request second = requests[1];
    requests[1] = requests[2];
    CHECK_EQUAL(test_any(2, requests), 1);
    requests[1] = second;
    CHECK_EQUAL(test_any(2, requests), 2);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    CHECK_EQUAL(test_any(2, requests), 0);
    CHECK_EQUAL(test_any(2, requests), 2);
    CHECK_EQUAL(test_any(1, requests), MPI_UNDEFINED);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF);
    CHECK_EQUAL(test_any(2, requests), 1);
}

static void restarts(int length, int gap)
{
    struct payload sent = payload_room(length, 0, 16, gap), room = payload_room(length, 0, 16, gap);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Recv_init(room.data, room.count, room.type, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Send_init(sent.data, sent.count, sent.type, next_rank(), DATA, comm, &requests[1]);
    MPI_Comm_free(&comm);
    nothing_to_wait_for(requests[0]);
    for (int key = 0; key < 5; key++) {
        payload_fill(sent, key, length);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(&statuses[0], previous_rank(), DATA, length);
        CHECK_EQUAL(memcmp(sent.memory, room.memory, room.memory_bytes), 0);
    }
    for (int i = 0; i < 2; i++) {
        nothing_to_wait_for(requests[i]);
        MPI_Request_free(&requests[i]);
        CHECK(requests[i] == MPI_REQUEST_NULL, "Request_free kept the handle");
    }
    payload_free(sent);
    payload_free(room);
}

static void freed_while_active(int length, bool persistent)
{
    struct payload sent = payload_message(1, length), room = payload_plain(length);
    MPI_Request send, receive;
    (persistent ? MPI_Ssend_init : MPI_Isend)(sent.data, length, MPI_BYTE, next_rank(), DATA, MPI_COMM_WORLD, &send);
    if (persistent)
        MPI_Start(&send);
    MPI_Request_free(&send);
    MPI_Barrier(MPI_COMM_WORLD);
    receive_message(1, length, previous_rank(), DATA);

    MPI_Irecv(room.data, length, MPI_BYTE, previous_rank(), REPLY, MPI_COMM_WORLD, &receive);
    MPI_Request_free(&receive);
    MPI_Ssend(sent.data, length, MPI_BYTE, next_rank(), REPLY, MPI_COMM_WORLD);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, next_rank(), REPLY, NULL, 0, MPI_BYTE, previous_rank(), REPLY, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    payload_consume(room, 1, length);
    payload_free(sent);
}

int main(void)
{
    test_start();
    nothing_to_wait_for(MPI_REQUEST_NULL);
    testall_is_all_or_nothing();
    testany_sees_changes();
    for (int i = 0; i < LENGTH(typical_lengths); i++)
        for (int other = 0; other < 2; other++) {
            restarts(typical_lengths[i], other);
            freed_while_active(typical_lengths[i], other);
        }

    /* MPI_Finalize has to see a freed send through. */
    struct payload last = payload_message(2, 1 << 20);
    MPI_Request request;
    if (world_rank == 0) {
        MPI_Isend(last.data, last.count, MPI_BYTE, world_size - 1, DATA, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    if (world_rank == world_size - 1) {
        sleep_microseconds(50000);
        receive_message(2, last.count, 0, DATA);
    }
    int status = test_finish();
    payload_free(last);
    return status;
}
