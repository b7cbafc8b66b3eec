/* Bulk transfers. Both ends start them in the order of their active messages, with the verb as the tag. They use the
 * context of partitioned messages, which a window has none of, so as to stay out of the threads' channels. */
#include "window/bulk.h"

#include "base/memory.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "window/failure.h"
#include "window/remote.h"
#include "window/serve.h"

struct bulk_transfer {
    struct win *win; /* retained */
    int rank;
    enum verb verb;
    bool is_origin;
    struct request *request;
    char *copy;
};

bool bulk_end(struct target *target)
{
    if (!target->transfers)
        return false;
    target->drains += --target->transfers == 0;
    return true;
}

static void finish(const struct bulk_transfer *transfer)
{
    if (transfer->request)
        request_complete(transfer->request);
    if (transfer->is_origin)
        bulk_end(&transfer->win->targets[transfer->rank]);
    else if (transfer->verb == VERB_PUT && !transfer->win->failure)
        window_send(transfer->win, transfer->rank, VERB_LANDED, NULL, 0);
    free(transfer->copy);
    transfer->win->bulk_parts--;
    object_release(&transfer->win->object);
}

/* A send that fails also fails its receive, so only a put's target has anything to tell. One that it has refused is
 * truncated. */
static COLD void pass_on_error(const struct bulk_transfer *transfer, const struct request *part)
{
    struct win *win = transfer->win;
    if (loss_is_class(part->error))
        window_break(win, part->error, part->explanation);
    if (win->failure || part->error == MPI_ERR_TRUNCATE)
        return;
    if (transfer->is_origin)
        remote_keep_error(&win->targets[transfer->rank], part->error, duplicate_text(part->explanation));
    else if (transfer->verb == VERB_PUT)
        window_tell_failure(win, transfer->rank, true, part->explanation);
}

static void on_transferred(struct request *part)
{
    struct bulk_transfer *transfer = part->state;
    struct win *win = transfer->win;
    if (unlikely(part->error))
        pass_on_error(transfer, part);
    if (transfer->request && win->failure)
        request_fail(transfer->request, win->failure_class, "%s", win->failure);
    else if (transfer->request)
        request_inherit_failure(transfer->request, part);
    request_free(part);
    finish(transfer);
    free(transfer);
}

static void start(struct bulk_transfer transfer, enum verb verb, void *base, int64_t count, struct datatype *type)
{
    const struct comm *comm = transfer.win->comm;
    bool sends = transfer.is_origin == (verb == VERB_PUT);
    struct internal_message message = {
        comm->context | CONTEXT_PARTITIONED, sends ? comm->rank : transfer.rank, (int)verb, 0, base, count, type};
    int peer = window_peer(transfer.win, transfer.rank);
    struct request *part = sends ? internal_send(&message, peer) : internal_receive(&message, peer, NULL);
    transfer.verb = verb;
    object_retain(&transfer.win->object);
    transfer.win->bulk_parts++;
    if (part)
        request_on_completion(part, on_transferred, duplicate(&transfer, 1, sizeof transfer));
    else
        finish(&transfer);
}

void bulk_start(struct win *win, const struct operation *operation, struct request *request)
{
    struct bulk_transfer transfer = {.win = win, .rank = operation->rank, .is_origin = true, .request = request};
    int64_t bytes = operation->bytes;
    struct bulk bulk = {operation->displacement + datatype_runs_at(operation->target_type, 0, bytes).at, bytes};
    if (operation->action.fetches) {
        win->targets[transfer.rank].transfers++;
        start(transfer, VERB_GET, operation->result, (bytes - 1) / operation->result_type->size + 1,
              operation->result_type);
        window_send(win, transfer.rank, VERB_GET, &bulk, sizeof bulk);
    } else {
        win->targets[transfer.rank].transfers += 2; /* the send, and VERB_LANDED */
        window_send_ahead(win, transfer.rank, VERB_PUT, &bulk, sizeof bulk, true);
        start(transfer, VERB_PUT, (void *)operation->origin, bytes / operation->origin_type->size,
              operation->origin_type);
    }
}

void bulk_serve(struct win *win, int rank, enum verb verb, struct bulk bulk, struct datatype *type)
{
    start((struct bulk_transfer){.win = win, .rank = rank}, verb, displace(win->base, bulk.at), bulk.bytes, type);
}

void bulk_serve_copy(struct win *win, int rank, char *copy, int64_t bytes)
{
    start((struct bulk_transfer){.win = win, .rank = rank, .copy = copy}, VERB_GET, copy, bytes, datatype_byte);
}
