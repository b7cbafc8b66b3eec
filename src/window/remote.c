/* One-sided operations as active messages. The origin resolves the target's datatype, and sends plain runs. */
#include "window/remote.h"

#include "base/memory.h"
#include "message/core/loss.h"
#include "object/error.h"

/* Bounds the replies that one target may have to buffer for this origin. Bench row: "created get 1 MiB". */
enum { AWAITED_BYTES_LIMIT = 1 << 20, REPLY_OVERHEAD = 128 };

struct reply {
    struct list link;
    void *base;
    struct datatype *type; /* retained; null for an empty reply */
    int64_t offset, bytes;
    struct request *request;
};

struct waiting {
    struct win *win;
    bool (*done)(void *subject);
    void *subject;
};

const char *window_loss(const struct win *win)
{
    return list_is_empty(&main_channel.lost_peers) ? NULL : loss_of_member(win->comm);
}

static bool is_done_or_lost(void *subject)
{
    struct waiting *waiting = subject;
    return waiting->done(waiting->subject) || window_loss(waiting->win);
}

int window_wait(struct win *win, bool (*done)(void *subject), void *subject)
{
    progress_wait_for(&(struct condition){.holds = is_done_or_lost, .awaits_no_send = true},
                      &(struct waiting){win, done, subject});
    const char *loss = window_loss(win);
    return loss ? fail(MPI_ERR_PROC_ABORTED, "%s", loss) : MPI_SUCCESS;
}

static void mark_busy(struct win *win, int rank)
{
    if (!win->targets[rank].is_busy)
        win->busy_ranks[win->busy_count++] = rank;
    win->targets[rank].is_busy = true;
}

/* Makes the request fail with its peer, as a receive whose bytes are under way does. Returns null if it has. */
static struct request *tie_to_peer(struct request *request, struct peer *peer)
{
    if (peer->loss) {
        loss_fail(request, peer->loss);
        return NULL;
    }
    request->transfer.peer = peer;
    request->transfer.stage = RECEIVE_AWAITING_DATA;
    return request;
}

static void expect(struct win *win, int rank, struct reply reply)
{
    struct target *target = &win->targets[rank];
    if (reply.type)
        object_retain(&reply.type->object);
    if (reply.request)
        reply.request = tie_to_peer(reply.request, peer_get(window_peer(win, rank)));
    list_append(&target->awaited, duplicate(&reply, 1, sizeof reply));
    target->awaited_bytes += reply.bytes + REPLY_OVERHEAD;
    target->replies_asked++;
    target->is_dirty = false;
    mark_busy(win, rank);
}

static void drop(struct target *target, struct reply *reply)
{
    list_remove(&reply->link);
    target->awaited_bytes -= reply->bytes + REPLY_OVERHEAD;
    target->replies_come++;
    if (reply->type)
        object_release(&reply->type->object);
    free(reply);
}

bool remote_on_reply(struct target *target, const void *payload, size_t length)
{
    struct reply *reply = CONTAINER_OF(target->awaited.next, struct reply, link);
    if (list_is_empty(&target->awaited) || (length && (int64_t)length != reply->bytes))
        return false;
    if (length)
        datatype_unpack(reply->type, reply->base, reply->offset, payload, length);
    if (reply->request) {
        reply->request->transfer.stage = TRANSFER_IDLE;
        request_complete(reply->request);
    }
    drop(target, reply);
    return true;
}

void remote_forget_replies(struct target *target)
{
    LIST_FOR_EACH(link, &target->awaited)
        drop(target, CONTAINER_OF(link, struct reply, link));
    free(target->refusal);
    target->refusal = NULL;
}

void remote_ask(struct win *win, int rank, enum verb verb)
{
    expect(win, rank, (struct reply){0});
    window_send(win, rank, verb, NULL, 0);
}

/* Other threads may go on asking, so a wait is for the replies asked for so far. */
struct reply_wait {
    const struct target *target;
    uint64_t replies;
};

static bool have_replies_come(void *subject)
{
    const struct reply_wait *wait = subject;
    return wait->target->replies_come >= wait->replies;
}

static int await_replies(struct win *win, int rank)
{
    struct reply_wait wait = {&win->targets[rank], win->targets[rank].replies_asked};
    return have_replies_come(&wait) ? MPI_SUCCESS : window_wait(win, have_replies_come, &wait);
}

static int report_refusal(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    if (likely(!target->refusal))
        return MPI_SUCCESS;
    int error = fail(MPI_ERR_RMA_RANGE, "rank %d has refused %s", rank, target->refusal);
    free(target->refusal);
    target->refusal = NULL;
    return error;
}

static int complete_all(struct win *win, bool at_target)
{
    int error = MPI_SUCCESS, kept = 0;
    for (int i = 0; at_target && i < win->busy_count; i++)
        if (win->targets[win->busy_ranks[i]].is_dirty)
            remote_ask(win, win->busy_ranks[i], VERB_FLUSH);
    /* From the end: another thread that tidies the list meanwhile moves ranks only toward its start. */
    for (int i = win->busy_count; i > 0 && !error; i = (int)min64(i - 1, win->busy_count))
        error = await_replies(win, win->busy_ranks[i - 1]);
    for (int i = 0; i < win->busy_count; i++) {
        struct target *target = &win->targets[win->busy_ranks[i]];
        int refusal = report_refusal(win, win->busy_ranks[i]);
        error = error ? error : refusal;
        target->is_busy = target->is_dirty || !list_is_empty(&target->awaited);
        if (target->is_busy)
            win->busy_ranks[kept++] = win->busy_ranks[i];
    }
    win->busy_count = kept;
    return error;
}

int remote_complete(struct win *win, int rank, bool at_target)
{
    if (rank == ANY)
        return complete_all(win, at_target);
    if (at_target && win->targets[rank].is_dirty)
        remote_ask(win, rank, VERB_FLUSH);
    int error = await_replies(win, rank);
    return error ? error : report_refusal(win, rank);
}

/* Lists the runs of the next `bytes`, as far as there is room, and returns how many bytes they hold. */
static int64_t list_runs(const struct operation *operation, int64_t offset, int64_t bytes, struct runs *list,
                         uint32_t *count)
{
    int64_t listed = 0;
    for (*count = 0; listed < bytes && *count < PIECE_RUNS; ++*count) {
        struct runs *runs = &list[*count];
        *runs = datatype_runs_at(operation->target_type, offset + listed, bytes - listed);
        runs->at += operation->displacement;
        listed += runs->length * runs->count;
    }
    return listed;
}

/* Returns the bytes that the piece covers, which are whole elements. */
static int64_t send_piece(struct win *win, const struct operation *operation, int64_t offset, struct request *request)
{
    static struct {
        struct piece piece;
        struct runs list[AM_PAYLOAD_LIMIT / sizeof(struct runs)];
    } message;
    struct action action = message.piece.action = operation->action;
    int64_t most = min64(operation->bytes - offset, PIECE_BYTES - PIECE_BYTES % operation->unit);
    int64_t bytes = list_runs(operation, offset, most, message.list, &message.piece.run_count);
    if (bytes % operation->unit)
        bytes = list_runs(operation, offset, bytes - bytes % operation->unit, message.list, &message.piece.run_count);
    char *data = (char *)(message.list + message.piece.run_count);
    size_t origin_bytes = action_origin_bytes(action, (size_t)bytes);
    if (origin_bytes)
        datatype_pack(operation->origin_type, operation->origin, offset, data, origin_bytes);

    if (action.fetches) {
        expect(win, operation->rank,
               (struct reply){.base = operation->result,
                              .type = operation->result_type,
                              .offset = offset,
                              .bytes = bytes,
                              .request = offset + bytes == operation->bytes ? request : NULL});
    } else {
        win->targets[operation->rank].is_dirty = true;
        mark_busy(win, operation->rank);
    }
    window_send(win, operation->rank, VERB_OPERATE, &message, (size_t)(data - (char *)&message) + origin_bytes);
    return bytes;
}

struct window_route {
    const struct target *target;
    int peer;
};

static bool may_send(void *subject)
{
    const struct window_route *route = subject;
    return route->target->awaited_bytes < AWAITED_BYTES_LIMIT && !am_is_congested(route->peer);
}

static int send_pieces(struct win *win, const struct operation *operation, struct request *request)
{
    struct window_route route = {&win->targets[operation->rank], window_peer(win, operation->rank)};
    for (int64_t offset = 0; offset < operation->bytes;) {
        int error = may_send(&route) ? MPI_SUCCESS : window_wait(win, may_send, &route);
        if (error)
            return error;
        offset += send_piece(win, operation, offset, request);
    }
    return MPI_SUCCESS;
}

static bool is_one_piece(const struct operation *operation)
{
    static struct runs list[PIECE_RUNS];
    uint32_t count;
    return operation->bytes <= PIECE_BYTES &&
           list_runs(operation, 0, operation->bytes, list, &count) == operation->bytes;
}

/* Only the target knows what is attached, and it checks each piece separately. So that a refused operation writes
 * nothing, a long one is first sent as a dry run without data. */
int remote_operate(struct win *win, const struct operation *operation, struct request *request)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC && operation->action.op != OP_NO_OP && !is_one_piece(operation)) {
        struct operation dry_run = *operation;
        dry_run.action = (struct action){.op = OP_NO_OP};
        int error = send_pieces(win, &dry_run, NULL);
        if (error || (error = remote_complete(win, operation->rank, true)))
            return error;
    }
    return send_pieces(win, operation, request);
}
