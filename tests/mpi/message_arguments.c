/* A wrong argument to a point-to-point call gives its error class, sends nothing and leaves the library usable.
 * ranks: 2 */
#include "payload.h"

struct arguments {
    void *buffer;
    int count;
    MPI_Datatype type;
    int peer, tag;
    MPI_Comm comm;
};

static int value;

static void check_sends(struct arguments a, int error)
{
    __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    __typeof__(MPI_Isend) *const others[] = {MPI_Isend,     MPI_Issend,     MPI_Ibsend,     MPI_Irsend,
                                             MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Request request;
    for (int i = 0; i < LENGTH(blocking); i++)
        CHECK_ERROR(blocking[i](a.buffer, a.count, a.type, a.peer, a.tag, a.comm), error);
    for (int i = 0; i < LENGTH(others); i++)
        CHECK_ERROR(others[i](a.buffer, a.count, a.type, a.peer, a.tag, a.comm, &request), error);
    CHECK_ERROR(MPI_Send_c(a.buffer, a.count, a.type, a.peer, a.tag, a.comm), error);
    CHECK_ERROR(
        MPI_Sendrecv(a.buffer, a.count, a.type, a.peer, a.tag, NULL, 0, MPI_INT, 0, 0, a.comm, MPI_STATUS_IGNORE),
        error);
    CHECK_ERROR(MPI_Sendrecv_replace(a.buffer, a.count, a.type, a.peer, a.tag, 0, 0, a.comm, MPI_STATUS_IGNORE), error);
}

static void check_receives(struct arguments a, int error)
{
    MPI_Request request;
    MPI_Status status;
    CHECK_ERROR(MPI_Recv(a.buffer, a.count, a.type, a.peer, a.tag, a.comm, &status), error);
    CHECK_ERROR(MPI_Irecv(a.buffer, a.count, a.type, a.peer, a.tag, a.comm, &request), error);
    CHECK_ERROR(MPI_Recv_init(a.buffer, a.count, a.type, a.peer, a.tag, a.comm, &request), error);
    CHECK_ERROR(MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, a.buffer, a.count, a.type, a.peer, a.tag, a.comm, &status), error);
}

static void check_data(struct arguments a, int error)
{
    check_sends(a, error);
    check_receives(a, error);
}

static void check_envelope(int peer, int tag, MPI_Comm comm, int error)
{
    MPI_Message message;
    MPI_Status status;
    int found;
    check_data((struct arguments){&value, 1, MPI_INT, peer, tag, comm}, error);
    CHECK_ERROR(MPI_Probe(peer, tag, comm, &status), error);
    CHECK_ERROR(MPI_Iprobe(peer, tag, comm, &found, &status), error);
    CHECK_ERROR(MPI_Mprobe(peer, tag, comm, &message, &status), error);
    CHECK_ERROR(MPI_Improbe(peer, tag, comm, &found, &message, &status), error);
}

static void wrong_messages(void)
{
    CHECK_ERROR(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Recv_c(&value, INT64_C(1) << 62, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    MPI_Comm world = MPI_COMM_WORLD, comm;
    MPI_Comm_dup(world, &comm);
    MPI_Comm freed_comm = comm;
    MPI_Comm_free(&comm);
    check_envelope(0, 0, freed_comm, MPI_ERR_COMM);
    check_envelope(0, 0, MPI_COMM_NULL, MPI_ERR_COMM);
    check_envelope(world_size, 0, world, MPI_ERR_RANK);
    check_envelope(1, 0, MPI_COMM_SELF, MPI_ERR_RANK);
    check_envelope(-99, 0, world, MPI_ERR_RANK);
    check_envelope(0, -99, world, MPI_ERR_TAG);
    check_sends((struct arguments){&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world}, MPI_ERR_RANK);
    check_sends((struct arguments){&value, 1, MPI_INT, 0, MPI_ANY_TAG, world}, MPI_ERR_TAG);

    check_data((struct arguments){&value, -1, MPI_INT, 0, 0, world}, MPI_ERR_COUNT);
    check_data((struct arguments){NULL, 1, MPI_INT, 0, 0, world}, MPI_ERR_BUFFER);
    check_data((struct arguments){&value, 1, MPI_DATATYPE_NULL, 0, 0, world}, MPI_ERR_TYPE);
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    struct arguments uncommitted_then_freed = {&value, 1, type, 0, 0, world};
    check_data(uncommitted_then_freed, MPI_ERR_TYPE);
    MPI_Type_commit(&type);
    MPI_Type_free(&type);
    check_data(uncommitted_then_freed, MPI_ERR_TYPE);
}

static void empty_messages_need_no_datatype(void)
{
    MPI_Datatype none = MPI_DATATYPE_NULL;
    MPI_Request request;
    CHECK_ERROR(MPI_Irecv(NULL, 0, none, 0, 0, MPI_COMM_SELF, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Send_c(NULL, 0, none, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Allgather(NULL, 0, none, NULL, 0, none, MPI_COMM_WORLD), MPI_SUCCESS);
}

static void wrong_requests(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Wait(NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Test(&request, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Isend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, NULL), MPI_ERR_ARG);

    for (int persistent = 0; persistent < 2; persistent++) {
        (persistent ? MPI_Recv_init : MPI_Irecv)(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        if (persistent)
            MPI_Start(&request);
        CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Request stale = request;
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        if (persistent)
            MPI_Request_free(&request);
        CHECK_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        CHECK_ERROR(MPI_Waitall(1, &stale, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    }
}

int main(void)
{
    test_start();
    return_errors();
    wrong_messages();
    empty_messages_need_no_datatype();
    wrong_requests();
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!message_waits(MPI_ANY_SOURCE, MPI_ANY_TAG), "a refused call sent a message");
    MPI_Barrier(MPI_COMM_WORLD);

    int *largest_tag, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    CHECK(found && *largest_tag >= 32767, "MPI_TAG_UB is missing or too small");
    if (is_checked()) /* the rest relies on buffering */
        return test_finish();
    send_message(1, 8, next_rank(), *largest_tag);
    receive_message(1, 8, previous_rank(), *largest_tag);
    return test_finish();
}
