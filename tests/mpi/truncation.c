/* A message that is too long is an error at the receiver alone, writes nothing past the buffer, and is consumed.
 * ranks: 1 2
 * gpu: 2
 * marks: portable
 * variant: TUTTI_KERNEL_COPY=false */
#include "payload.h"

enum { TOO_LONG, FITS };
enum way { RECV, MRECV, WAIT, TEST, WAITANY, WAITALL, TESTALL, WAITSOME, WAYS };

/* Gives the receive's own error, wherever the call puts it. */
static int complete(enum way way, MPI_Request *request, MPI_Status *status)
{
    int error = MPI_SUCCESS, done = 0, index;
    if (way == WAIT)
        return MPI_Wait(request, status);
    if (way == WAITANY)
        return MPI_Waitany(1, request, &index, status);
    while (way == TEST && !done && !error)
        error = MPI_Test(request, &done, status);
    if (way == TEST)
        return error;
    while (way == TESTALL && !done && !error)
        error = MPI_Testall(1, request, &done, status);
    if (way == WAITALL)
        error = MPI_Waitall(1, request, status);
    if (way == WAITSOME)
        error = MPI_Waitsome(1, request, &done, &index, status);
    CHECK_ERROR(error, MPI_ERR_IN_STATUS);
    return status->MPI_ERROR;
}

static void truncate_one(int length, int capacity, int gap, enum way way, bool posted_first)
{
    struct payload sent = payload_message(1, length), room = payload_room(capacity, 1, 5, gap);
    MPI_Request send, receive = MPI_REQUEST_NULL;
    MPI_Message message;
    MPI_Status status;
    int source = previous_rank(), error;
    if (posted_first && way >= WAIT)
        MPI_Irecv(room.data, room.count, room.type, source, TOO_LONG, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(sent.data, length, MPI_BYTE, next_rank(), TOO_LONG, MPI_COMM_WORLD, &send);
    if (!posted_first)
        MPI_Probe(source, TOO_LONG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    if (way == RECV) {
        error = MPI_Recv(room.data, room.count, room.type, source, TOO_LONG, MPI_COMM_WORLD, &status);
    } else if (way == MRECV) {
        MPI_Mprobe(source, TOO_LONG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        error = MPI_Mrecv(room.data, room.count, room.type, &message, &status);
    } else {
        if (!posted_first)
            MPI_Irecv(room.data, room.count, room.type, source, TOO_LONG, MPI_COMM_WORLD, &receive);
        error = complete(way, &receive, &status);
    }
    CHECK(class_of_error(error) == MPI_ERR_TRUNCATE, "%d bytes into %d by way %d gave %d", length, capacity, way,
          error);
    CHECK(receive == MPI_REQUEST_NULL, "way %d kept the failed request", way);
    CHECK_STATUS(&status, source, TOO_LONG, capacity);
    CHECK_ERROR(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    payload_consume(room, 1, capacity);
    payload_free(sent);
}

static void each_status_has_its_own_error(void)
{
    int sent[2] = {4, 5}, received[2] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = MPI_ERR_OTHER}, {.MPI_ERROR = MPI_ERR_OTHER}};
    MPI_Irecv(&received[0], 1, MPI_INT, previous_rank(), FITS, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&received[1], 1, MPI_INT, previous_rank(), TOO_LONG, MPI_COMM_WORLD, &requests[1]);
    MPI_Send(sent, 1, MPI_INT, next_rank(), FITS, MPI_COMM_WORLD);
    MPI_Send(sent, 2, MPI_INT, next_rank(), TOO_LONG, MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_EQUAL(received[0], 4);
    CHECK_ERROR(MPI_Sendrecv(sent, 2, MPI_INT, next_rank(), 0, received, 1, MPI_INT, previous_rank(), 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
}

/* The standard leaves the field alone after a success, but programs read it. */
static void successes_are_set_too(void)
{
    for (int call = 0; call < 4; call++) {
        MPI_Request request;
        MPI_Status status = {.MPI_ERROR = MPI_ERR_OTHER};
        int done, index;
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
        if (call < 2)
            call ? MPI_Waitall(1, &request, &status) : MPI_Testall(1, &request, &done, &status);
        else
            (call == 2 ? MPI_Waitsome : MPI_Testsome)(1, &request, &done, &index, &status);
        CHECK_EQUAL(status.MPI_ERROR, MPI_SUCCESS); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
}

int main(void)
{
    test_start();
    successes_are_set_too();
    /* MPI_COMM_SELF stays fatal: the error belongs to the request's communicator. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < LENGTH(typical_lengths); i++)
        for (int way = 0; way < WAYS; way++)
            for (int bits = 0; bits < 4; bits++) {
                int length = typical_lengths[i] + 1, capacities[] = {0, random_below(length), length - 1};
                truncate_one(length, capacities[random_below(3)], bits & 1, way, bits & 2);
            }
    each_status_has_its_own_error();
    return test_finish();
}
