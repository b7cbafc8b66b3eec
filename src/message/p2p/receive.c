/* The receives that need a request. */
#include "message/p2p/receive.h"

void receive_from_nobody(struct request *request)
{
    request->source = MPI_PROC_NULL;
    request_complete(request);
}

int receive_through_request(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                            MPI_Status *status)
{
    struct request *request;
    receive_nonblocking(buffer, count, type, source, tag, comm, &request);
    return request_finish(request, status);
}

static int restart(struct request *request)
{
    receiver_start(request);
    return MPI_SUCCESS;
}

static int restart_from_nobody(struct request *request)
{
    receive_from_nobody(request);
    return MPI_SUCCESS;
}

void receive_persistent(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                        struct request **request)
{
    static const struct request_methods plain = {.start = restart}, from_nobody = {.start = restart_from_nobody};
    *request = request_create(source == MPI_PROC_NULL ? &from_nobody : &plain, comm);
    receiver_prepare(*request, receive_pattern(comm, source, tag), buffer, type, count * type->size);
    (*request)->phase = REQUEST_INACTIVE;
}
