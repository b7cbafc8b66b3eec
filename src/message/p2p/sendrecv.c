/* A send and a receive in one call. The send starts first, and no progress is made before the receive is posted. */
#include "message/p2p/send.h"

#include "base/memory.h"
#include "base/reason.h"
#include "message/core/internal.h"
#include "message/p2p/receive.h"
#include "object/error.h"

#include <inttypes.h>

struct sendrecv {
    struct request *whole, *send, *receive; /* a part is null once it is over */
    void *copy;                             /* of the buffer that the receive replaces */
    bool sends;
};

int sendrecv_blocking(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                      void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                      struct comm *comm, MPI_Status *status)
{
    struct request *send = NULL;
    if (!send_try_small(sendbuf, sendcount, sendtype, dest, sendtag, comm))
        send = send_begin(sendbuf, sendcount, sendtype, dest, sendtag, comm, SEND_ATTENDED);
    int error = receive_blocking(recvbuf, recvcount, recvtype, source, recvtag, comm, status);
    int send_error = send ? request_finish(send, NULL) : MPI_SUCCESS;
    return error ? error : send_error;
}

static void on_part_complete(struct request *part)
{
    struct sendrecv *exchange = part->state;
    struct request *whole = exchange->whole;
    if (part == exchange->receive) {
        request_take_outcome(whole, part);
        exchange->receive = NULL;
    } else {
        exchange->send = NULL;
    }
    request_inherit_failure(whole, part);
    request_free(part);
    if (!exchange->send && !exchange->receive)
        request_complete(whole);
}

/* One flag speaks for both parts, so they are cancelled together or not at all. */
static int cancel(struct request *request)
{
    struct sendrecv *exchange = request->state;
    if (!exchange->receive || exchange->receive->transfer.stage != RECEIVE_POSTED)
        return MPI_SUCCESS;
    if (exchange->send && exchange->send->transfer.stage == SEND_QUEUED)
        sender_cancel(exchange->send);
    else if (exchange->sends)
        return MPI_SUCCESS;
    internal_cancel(exchange->receive);
    return MPI_SUCCESS;
}

static int release(struct request *request)
{
    struct sendrecv *exchange = request->state;
    free(exchange->copy);
    free(exchange);
    return MPI_SUCCESS;
}

static const struct request *awaited_part(const struct request *request)
{
    const struct sendrecv *exchange = request->state;
    return exchange->receive ? exchange->receive : exchange->send;
}

/* Adds the receive to a send that has begun. */
static void join_receive(struct request *send, int dest, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                         int source, int recvtag, struct comm *comm, struct request **request)
{
    static const struct request_methods methods = {.cancel = cancel, .release = release, .awaited_part = awaited_part};
    struct sendrecv *exchange = allocate_zeroed(1, sizeof *exchange);
    *request = exchange->whole = request_create(&methods, comm);
    exchange->whole->state = exchange;
    exchange->sends = dest != MPI_PROC_NULL;
    exchange->send = send;
    receive_nonblocking(recvbuf, recvcount, recvtype, source, recvtag, comm, &exchange->receive);
    if (exchange->send)
        request_on_completion(exchange->send, on_part_complete, exchange);
    request_on_completion(exchange->receive, on_part_complete, exchange);
    if (exchange->send)
        send_nudge(exchange->send);
}

void sendrecv_nonblocking(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                          void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                          struct comm *comm, struct request **request)
{
    struct request *send = send_begin(sendbuf, sendcount, sendtype, dest, sendtag, comm, 0);
    join_receive(send, dest, recvbuf, recvcount, recvtype, source, recvtag, comm, request);
}

int sendrecv_replace_nonblocking(void *buffer, int64_t count, struct datatype *type, int dest, int sendtag, int source,
                                 int recvtag, struct comm *comm, struct request **request)
{
    int64_t bytes = dest == MPI_PROC_NULL ? 0 : count * type->size;
    void *copy = malloc(memory_size(bytes) + 1);
    if (!copy)
        return fail(MPI_ERR_NO_MEM, "there is no memory for a copy of the %" PRId64 " bytes to be sent; %s", bytes,
                    memory_advice());
    datatype_pack(type, buffer, 0, copy, (size_t)bytes);
    struct request *send = send_begin_packed(copy, bytes, type, dest, sendtag, comm);
    join_receive(send, dest, buffer, count, type, source, recvtag, comm, request);
    ((struct sendrecv *)(*request)->state)->copy = copy;
    return MPI_SUCCESS;
}

int sendrecv_replace_blocking(void *buffer, int64_t count, struct datatype *type, int dest, int sendtag, int source,
                              int recvtag, struct comm *comm, MPI_Status *status)
{
    struct request *request = NULL;
    int error = sendrecv_replace_nonblocking(buffer, count, type, dest, sendtag, source, recvtag, comm, &request);
    return error ? error : request_finish(request, status);
}
