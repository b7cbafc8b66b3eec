/* MPI's sends, in each mode and form. */
#include "message/p2p/send.h"

#include "base/settings.h"
#include "datatype/device.h"
#include "message/core/channels.h"
#include "message/core/loss.h"
#include "message/p2p/buffered.h"
#include "message/p2p/revoke.h"
#include "object/error.h"

static struct peer *destination(const struct comm *comm, int dest)
{
    return peer_for_context(comm->context, group_peer(comm->peers, dest));
}

static unsigned flags_of(enum send_mode mode)
{
    return mode == SEND_SYNCHRONOUS ? SEND_SYNCHRONOUSLY : 0;
}

static void apply_checking(struct request *request, const struct datatype *type)
{
    if (likely(!settings.check))
        return;
    request->transfer.send_flags |= SEND_SYNCHRONOUSLY;
    sender_declare_type(request, type);
}

/* A failed request if the communicator is revoked or `dest` has failed, and otherwise null. */
static NOINLINE struct request *refusal(struct comm *comm, int dest)
{
    if (!comm->is_revoked && (dest == MPI_PROC_NULL || !loss_has_failed(group_peer(comm->peers, dest))))
        return NULL;
    struct request *request = request_create(NULL, comm);
    if (comm->is_revoked)
        revoke_refuse(request);
    else
        loss_fail(request, loss_by_failure(comm, dest));
    return request;
}

static inline ALWAYS_INLINE struct request *begin(const void *buffer, int64_t count, struct datatype *type,
                                                  const struct datatype *declared, int dest, int tag, struct comm *comm,
                                                  unsigned flags, int error)
{
    struct request *refused = NULL;
    if (unlikely(!comm_is_direct_dest(comm, dest)) && ((refused = refusal(comm, dest)) || dest == MPI_PROC_NULL))
        return refused;
    struct peer *peer = destination(comm, dest);
    struct envelope envelope = send_envelope(comm, tag);
    int64_t bytes = count * type->size;
    if (!(flags & SEND_SYNCHRONOUSLY) && !error && sender_try_whole(peer, envelope, 0, buffer, type, bytes))
        return NULL;
    struct request *request = request_create(NULL, comm);
    sender_prepare(request, peer, envelope, buffer, type, bytes, flags);
    apply_checking(request, declared);
    if (error)
        sender_set_failed(request, error);
    sender_start(request);
    return request;
}

struct request *send_begin(const void *buffer, int64_t count, struct datatype *type, int dest, int tag,
                           struct comm *comm, unsigned flags)
{
    return begin(buffer, count, type, type, dest, tag, comm, flags, MPI_SUCCESS);
}

struct request *send_begin_packed(const void *packed, int64_t bytes, const struct datatype *type, int dest, int tag,
                                  struct comm *comm)
{
    int error = datatype_is_twin(type) ? device_take_failure() : MPI_SUCCESS;
    return begin(packed, bytes, datatype_byte, type, dest, tag, comm, 0, error);
}

static int send_buffered(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm)
{
    if (dest == MPI_PROC_NULL)
        return MPI_SUCCESS;
    progress_overlap();
    return buffered_send(comm, group_peer(comm->peers, dest), send_envelope(comm, tag), buffer, type,
                         count * type->size);
}

int send_blocking(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                  enum send_mode mode)
{
    if (mode == SEND_BUFFERED)
        return send_buffered(buffer, count, type, dest, tag, comm);
    struct request *request = send_begin(buffer, count, type, dest, tag, comm, flags_of(mode) | SEND_ATTENDED);
    return request ? request_finish(request, NULL) : MPI_SUCCESS;
}

void send_nudge(const struct request *request)
{
    if (request->transfer.stage == SEND_QUEUED)
        progress_poll();
    if (request->phase == REQUEST_ACTIVE)
        progress_overlap();
}

/* Only the call that completes a request tells of a loss or a revoke. */
static COLD int leave_to_wait(struct request *request, int error)
{
    request_fail(request, error, "%s", error_explanation());
    request_complete(request);
    return MPI_SUCCESS;
}

int send_nonblocking(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                     struct request **request, enum send_mode mode)
{
    *request = &finished_send;
    if (mode == SEND_BUFFERED) {
        int error = send_buffered(buffer, count, type, dest, tag, comm);
        if (likely(!loss_is_class(error)))
            return error;
        return leave_to_wait(*request = request_create(NULL, comm), error);
    }
    struct request *begun = send_begin(buffer, count, type, dest, tag, comm, flags_of(mode));
    if (begun) {
        send_nudge(begun);
        *request = begun;
    }
    return MPI_SUCCESS;
}

static int restart(struct request *request)
{
    struct transfer *send = &request->transfer;
    if (unlikely(request->comm->is_revoked)) {
        revoke_refuse(request);
        return MPI_SUCCESS;
    }
    if (unlikely(transports.has_channels))
        send->peer = peer_for_context(send->envelope.context, send->peer->link.peer);
    sender_start(request);
    send_nudge(request);
    return MPI_SUCCESS;
}

const struct request_methods persistent_send = {.start = restart};

static int restart_buffered(struct request *request)
{
    const struct transfer *send = &request->transfer;
    int error =
        buffered_send(request->comm, send->peer->link.peer, send->envelope, send->base, send->type, send->capacity);
    if (unlikely(loss_is_class(error)))
        return leave_to_wait(request, error);
    request_complete(request);
    return error;
}

static int restart_to_nobody(struct request *request)
{
    request_complete(request);
    return MPI_SUCCESS;
}

void send_persistent(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                     struct request **request, enum send_mode mode)
{
    static const struct request_methods buffered = {.start = restart_buffered},
                                        to_nobody = {.start = restart_to_nobody};
    if (dest == MPI_PROC_NULL) {
        *request = request_create(&to_nobody, comm);
    } else {
        *request = request_create(mode == SEND_BUFFERED ? &buffered : &persistent_send, comm);
        sender_prepare(*request, destination(comm, dest), send_envelope(comm, tag), buffer, type, count * type->size,
                       flags_of(mode));
        apply_checking(*request, type);
    }
    request_deactivate(*request);
}
