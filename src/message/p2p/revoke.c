/* A revoke needs no frames of its own: what has been matched runs to its end, and the rest is cancelled. So no frame
 * comes late, no peer copies from or into a buffer that the program has back, and other communicators notice nothing.
 */
#include "message/p2p/revoke.h"

#include "message/core/loss.h"
#include "message/core/sender.h"
#include "message/inspect/inspect.h"
#include "message/p2p/receive.h"

void revoke_refuse(struct request *request)
{
    request_fail(request, MPIX_ERR_REVOKED, REVOKED);
    request_end_transfer(request);
}

void revoke_transfer(struct request *request)
{
    enum transfer_stage stage = request->transfer.stage;
    if (stage == RECEIVE_POSTED) {
        matching_withdraw(&request->transfer);
        revoke_refuse(request);
    } else if (stage == SEND_QUEUED || stage == SEND_AWAITING_CTS) {
        request_fail(request, MPIX_ERR_REVOKED, REVOKED);
        sender_cancel(request);
    }
}

static void revoke_if_on(struct request *request, void *subject)
{
    const struct comm *comm = subject;
    if (request->comm == comm && request->methods && request->methods->revoke)
        request->methods->revoke(request);
    else if ((request->transfer.envelope.context & ~(uint64_t)CONTEXT_BITS) == comm->context)
        revoke_transfer(request);
}

/* An RTS that a probe has matched can no longer be cancelled, so its sender needs another answer. */
static void drop_probed_messages(const struct comm *comm)
{
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        struct message *message = (struct message *)object_table.slots[slot];
        if (message->object.kind == OBJECT_MESSAGE && message->comm == comm) {
            unexpected_sink(message->unexpected);
            message->unexpected = NULL;
        }
    }
}

static void revoke_if_owned(struct comm *comm, void *owner)
{
    if (comm->owner == owner)
        comm_revoke_locally(comm);
}

void comm_revoke_locally(struct comm *comm)
{
    if (comm->is_revoked)
        return;
    object_retain(&comm->object);
    comm->is_revoked = true;
    comm_mark_damaged(comm);
    comms_visit(revoke_if_owned, comm);
    requests_visit_active(revoke_if_on, comm);
    drop_probed_messages(comm);
    unexpected_discard_context(comm->context);
    leftovers_excuse_messages();
    loss_announce();
    object_release(&comm->object);
}
