/* Messages between a file's ranks. */
#include "file/message.h"

#include "file/worker.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/p2p/revoke.h"

/* Marks the requests, whose `state` is their communicator. */
static const struct request_methods methods;

static void end_if_doomed(struct request *request, void *unused UNUSED)
{
    const char *why;
    if (request->methods == &methods && !request->error && loss_of_collective(request->state, &why))
        revoke_transfer(request);
}

static COLD void on_news(void)
{
    requests_visit_active(end_if_doomed, NULL);
}

struct request *file_message_start(const struct file *file, bool sends, int rank, int tag, void *data, int64_t bytes)
{
    static struct loss_listener listener = {.on_news = on_news};
    struct comm *comm = worker_comm(file);
    const char *why;
    if (loss_of_collective(comm, &why))
        return NULL;
    loss_listen(&listener);
    struct internal_message message = {comm->context, sends ? comm->rank : rank, tag, 0, data, bytes, datatype_byte};
    int peer = group_peer(comm->group, rank);
    struct request *request = sends ? internal_send(&message, peer) : internal_receive(&message, peer, NULL);
    if (request) {
        request->methods = &methods;
        request->state = comm;
    }
    return request;
}

int file_message_finish(const struct file *file, struct request *request)
{
    int error = worker_finish(MPI_SUCCESS, &request), loss = loss_refuse(worker_comm(file));
    return loss ? loss : error;
}
