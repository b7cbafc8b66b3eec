/* The receives that need a request, and probes. */
#include "message/p2p/receive.h"
#include "base/call.h"
#include "base/memory.h"
#include "message/core/loss.h"
#include "message/core/origin.h"
#include "message/core/race.h"
#include "message/inspect/inspect.h"
#include "message/p2p/completion.h"
#include "message/p2p/revoke.h"
#include "object/error.h"

static void receive_from_nobody(struct request *request)
{
    request->source = MPI_PROC_NULL;
    request_complete(request);
}

static NOINLINE void start_on_damaged(struct request *request, bool blocks)
{
    if (request->comm->is_revoked) {
        revoke_refuse(request);
        return;
    }
    receiver_start(request);
    loss_review_receive(request, !blocks);
}

struct request *receive_begin_indirectly(void *buffer, int64_t count, struct datatype *type, int source, int tag,
                                         struct comm *comm, bool blocks)
{
    struct request *request = request_create(NULL, comm);
    if (source == MPI_PROC_NULL && !comm->is_revoked) {
        receive_from_nobody(request);
        return request;
    }
    receiver_prepare(request, receive_pattern(comm, source, tag), buffer, type, count * type->size);
    start_on_damaged(request, blocks);
    return request;
}

int receive_through_request(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                            MPI_Status *status)
{
    struct request *request;
    receive_begin(buffer, count, type, source, tag, comm, &request, true);
    return request_finish(request, status);
}

static int restart(struct request *request)
{
    if (likely(comm_is_whole(request->comm)))
        receiver_start(request);
    else
        start_on_damaged(request, false);
    return MPI_SUCCESS;
}

const struct request_methods persistent_receive = {.start = restart};

static int restart_from_nobody(struct request *request)
{
    receive_from_nobody(request);
    return MPI_SUCCESS;
}

void receive_persistent(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                        struct request **request)
{
    static const struct request_methods from_nobody = {.start = restart_from_nobody};
    *request = request_create(source == MPI_PROC_NULL ? &from_nobody : &persistent_receive, comm);
    receiver_prepare(*request, receive_pattern(comm, source, tag), buffer, type, count * type->size);
    if (CHECKS_FULLY)
        (*request)->transfer.site = call_current_site();
    request_deactivate(*request);
}

struct probe_query {
    struct envelope pattern;
    struct comm *comm;
    bool waits;
    struct unexpected *found; /* by the last look */
};

static struct message from_nobody;

__attribute__((constructor)) static void define_message_from_nobody(void)
{
    object_predefine(&from_nobody.object, OBJECT_MESSAGE, (uintptr_t)MPI_MESSAGE_NO_PROC);
}

static void message_destroy(struct object *object)
{
    struct message *message = (struct message *)object;
    free(message->unexpected);
    object_release(&message->comm->object);
}

/* Only a probe that waits fails over a peer that has finalized. */
static const char *loss_for(const struct probe_query *query)
{
    return (query->waits ? loss_of_source : loss_by_failure)(query->comm, query->pattern.source);
}

static bool is_answered(void *subject)
{
    struct probe_query *query = subject;
    query->found = matching_find_unexpected(&query->pattern);
    return query->found || query->comm->is_revoked || (unlikely(loss_is_possible()) && loss_for(query));
}

static void describe(void *subject, struct wait_report *report)
{
    const struct probe_query *query = subject;
    wait_text_receive(report, query->comm, &query->pattern);
}

static channel_set channel_of_query(void *query)
{
    return channel_set_of(((struct probe_query *)query)->comm);
}

static const struct condition answered = {.holds = is_answered, .describe = describe, .channels = channel_of_query};

/* Apart, so that a probe that finds nothing saves no registers for it. The lock has been held since the last look. */
static NOINLINE int answer(const struct probe_query *query, int *found, struct message **message, MPI_Status *status)
{
    struct unexpected *unexpected = query->found;
    struct comm *comm = query->comm;
    if (unlikely(!unexpected || comm->is_revoked)) {
        if (found)
            *found = false;
        return comm->is_revoked ? fail(MPIX_ERR_REVOKED, REVOKED) : fail(loss_class(), "%s", loss_for(query));
    }
    if (unlikely(unexpected->signature & SIGNATURE_HAS_ORIGIN) && CHECKS_FULLY)
        races_on_match(&query->pattern, call_current_site(), unexpected, &main_channel.posted_receives);
    status_set(status, unexpected->envelope.source, unexpected->envelope.tag, unexpected->rts.total, false);
    if (message) {
        matching_remove_unexpected(unexpected);
        *message = object_create(OBJECT_MESSAGE, sizeof **message, message_destroy);
        (*message)->unexpected = unexpected;
        (*message)->comm = object_retain(&comm->object);
    }
    return MPI_SUCCESS;
}

int probe(int source, int tag, struct comm *comm, int *found, struct message **message, MPI_Status *status)
{
    if (found)
        *found = true;
    if (source == MPI_PROC_NULL) {
        status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
        if (message)
            *message = &from_nobody;
        return MPI_SUCCESS;
    }
    struct probe_query query = {receive_pattern(comm, source, tag), comm, .waits = !found};
    if (!found) {
        if (!transports.has_channels && list_is_empty(&main_channel.unexpected_queue) && receive_await_frame(source))
            shared_memory_poll();
        progress_wait_for(&answered, &query);
    } else if (!progress_try(&answered, &query)) {
        *found = false;
        return MPI_SUCCESS;
    }
    return answer(&query, found, message, status);
}

static void forget_message(struct message *message, MPI_Message *handle)
{
    *handle = MPI_MESSAGE_NULL;
    message->unexpected = NULL;
    object_take_back(&message->object);
}

static int begin_probed(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                        struct request **request)
{
    struct message *message = object_find(OBJECT_MESSAGE, (uintptr_t)*handle);
    if (!message)
        return bad_handle("message", OBJECT_MESSAGE, (uintptr_t)*handle);
    *request = request_create(NULL, message->comm);
    if (message == &from_nobody) {
        receive_from_nobody(*request);
    } else if (!message->unexpected) {
        revoke_refuse(*request);
    } else {
        receiver_prepare(*request, message->unexpected->envelope, buffer, type, count * type->size);
        receiver_take(*request, message->unexpected);
    }
    forget_message(message, handle);
    return MPI_SUCCESS;
}

int probed_receive_nonblocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                               struct request **request)
{
    int error = begin_probed(buffer, count, type, handle, request);
    if (!error && (*request)->phase == REQUEST_ACTIVE)
        progress_overlap();
    return error;
}

int probed_receive_blocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle, MPI_Status *status)
{
    /* A message that is all there, and fits, needs no request (row "probed latency 256 B"). */
    struct message *message = object_find(OBJECT_MESSAGE, (uintptr_t)*handle);
    struct unexpected *held = message ? message->unexpected : NULL;
    if (held && !held->is_rts && !held->signature && held->arrived == held->rts.total &&
        held->arrived <= count * type->size && !datatype_is_twin(type)) {
        if (held->arrived)
            datatype_unpack(type, buffer, 0, held->data, held->arrived);
        status_set(status, held->envelope.source, held->envelope.tag, held->arrived, false);
        unexpected_free(held);
        forget_message(message, handle);
        return MPI_SUCCESS;
    }
    struct request *request = NULL;
    int error = begin_probed(buffer, count, type, handle, &request);
    if (error)
        return error;
    MPI_Request request_handle = (MPI_Request)object_hand_out(&request->object);
    return complete_one(&request_handle, NULL, status, ATTEMPT_WAIT);
}
