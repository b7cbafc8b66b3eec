/* One-sided operations as active messages. The origin resolves the target's datatype, and sends plain runs. */
#include "window/remote.h"

#include "base/memory.h"
#include "datatype/device.h"
#include "message/core/loss.h"
#include "object/error.h"
#include "window/bulk.h"
#include "window/device.h"
#include "window/failure.h"

/* Bounds the replies and early requests that a target may have to keep for one origin. Bench row: "created get 1 MiB".
 */
enum { AWAITED_BYTES_LIMIT = 1 << 20, REPLY_OVERHEAD = 128 };

struct reply {
    struct list link;
    void *base;
    struct datatype *type; /* retained; null for an empty or short reply */
    int64_t offset, bytes, charge;
    struct request *request;
};

struct arrivals {
    size_t bytes;
    char data[32 * PIECE_BYTES];
};

static void mark_busy(struct win *win, int rank)
{
    if (!win->targets[rank].is_busy)
        win->busy_ranks[win->busy_count++] = rank;
    win->targets[rank].is_busy = true;
}

struct request *remote_tie_to_peer(struct request *request, int number)
{
    struct peer *peer = peer_get(number);
    if (peer->loss) {
        loss_fail(request, peer->loss);
        return NULL;
    }
    request->transfer.peer = peer;
    request->transfer.stage = RECEIVE_AWAITING_DATA;
    return request;
}

void remote_end_request(const struct win *win, const struct target *target, struct request *request)
{
    if (!request || peer_get(target->peer)->loss)
        return;
    if (win->failure)
        request_fail(request, win->failure_class, "%s", win->failure);
    request_end_transfer(request);
}

/* Records an empty reply, which the caller may then describe. Records are kept for reuse until the window is freed. */
static inline struct reply *expect(struct win *win, int rank, int64_t bytes)
{
    struct target *target = &win->targets[rank];
    if (unlikely(list_is_empty(&win->spare_replies)))
        list_append(&win->spare_replies, allocate(1, sizeof(struct reply)));
    struct reply *reply = CONTAINER_OF(win->spare_replies.previous, struct reply, link);
    list_remove(&reply->link);
    *reply = (struct reply){.bytes = bytes, .charge = bytes + REPLY_OVERHEAD + target->unanswered_bytes};
    list_append(&target->awaited, &reply->link);
    target->awaited_bytes += reply->charge;
    target->unanswered_bytes = 0;
    target->replies_asked++;
    target->is_dirty = target->has_unlocked = false;
    mark_busy(win, rank);
    return reply;
}

static inline void drop(struct win *win, struct target *target, struct reply *reply)
{
    list_remove(&reply->link);
    list_append(&win->spare_replies, &reply->link);
    target->awaited_bytes -= reply->charge;
    target->replies_come++;
    if (reply->type)
        object_release(&reply->type->object);
}

void remote_keep_error(struct target *target, int error_class, char *why)
{
    if (target->refusal) {
        free(why);
        return;
    }
    target->refusal = why;
    target->refusal_class = error_class;
}

/* Gathers the pieces of one result, so that few copies take them to the device. A refused piece is empty. */
static NOINLINE void land_on_device(struct target *target, const struct reply *reply, const void *payload,
                                    size_t length)
{
    const struct reply *next = CONTAINER_OF(reply->link.next, struct reply, link);
    bool goes_on = length && reply->link.next != &target->awaited && next->type == reply->type &&
                   next->base == reply->base && next->offset == reply->offset + reply->bytes;
    struct arrivals *held = target->arrivals;
    if (!held && goes_on) {
        held = target->arrivals = allocate(1, sizeof *held);
        held->bytes = 0;
    }
    int64_t offset = reply->offset;
    if (held) {
        if (length)
            memcpy(held->data + held->bytes, payload, length);
        offset -= (int64_t)held->bytes;
        length = held->bytes += length;
        payload = held->data;
        if (goes_on && length + PIECE_BYTES <= sizeof held->data)
            return;
    }
    int error = device_unpack(reply->type, reply->base, offset, payload, length);
    if (error)
        remote_keep_error(target, error, duplicate_text(error_explanation()));
    free(held);
    target->arrivals = NULL;
}

bool remote_on_reply(struct win *win, int rank, const void *payload, size_t length)
{
    struct target *target = &win->targets[rank];
    struct reply *reply = CONTAINER_OF(target->awaited.next, struct reply, link);
    if (list_is_empty(&target->awaited) || (length && (int64_t)length != reply->bytes))
        return false;
    if (!reply->type)
        copy_small(reply->base, payload, length);
    else if (unlikely(reply->type->place) && gpu_is_possible())
        land_on_device(target, reply, payload, length);
    else
        datatype_unpack(reply->type, reply->base, reply->offset, payload, length);
    if (reply->request) {
        if (unlikely(target->refusal) && target->refusal_class != MPI_ERR_RMA_RANGE)
            request_fail(reply->request, target->refusal_class, "%s", target->refusal);
        request_end_transfer(reply->request);
    }
    drop(win, target, reply);
    return true;
}

void remote_forget_replies(struct win *win)
{
    for (struct target *target = win->targets; target < win->targets + win->comm->size; target++) {
        LIST_FOR_EACH(link, &target->awaited) {
            struct reply *reply = CONTAINER_OF(link, struct reply, link);
            remote_end_request(win, target, reply->request);
            drop(win, target, reply);
        }
        free(target->refusal);
        free(target->arrivals);
        target->refusal = NULL;
        target->arrivals = NULL;
    }
    LIST_FOR_EACH(link, &win->spare_replies)
        free(CONTAINER_OF(link, struct reply, link));
    list_init(&win->spare_replies);
}

static void ask(struct win *win, int rank, enum verb verb)
{
    window_send(win, rank, verb | WANTS_REPLY, NULL, 0);
    expect(win, rank, 0);
}

void remote_unlock(struct win *win, int rank)
{
    win->targets[rank].has_unlocked = true;
    if (win->targets[rank].is_dirty)
        ask(win, rank, VERB_UNLOCK);
    else
        window_send(win, rank, VERB_UNLOCK, NULL, 0);
}

void remote_confirm_unlocks(struct win *win)
{
    for (int rank = 0; rank < win->comm->size; rank++)
        if (win->targets[rank].has_unlocked)
            ask(win, rank, VERB_FLUSH);
}

/* Between two members, the fence's own message follows at once. */
void remote_mark_busy_ranks(struct win *win, uint8_t *marks)
{
    for (int i = 0; i < win->busy_count; i++) {
        int rank = win->busy_ranks[i];
        marks[rank] = win->targets[rank].is_dirty || !list_is_empty(&win->targets[rank].awaited);
        if (marks[rank])
            window_send_ahead(win, rank, VERB_COMPLETE, NULL, 0, win->comm->size == 2);
    }
}

static bool has_left(void *peer)
{
    return !am_is_queued(*(int *)peer);
}

int remote_hand_over(struct win *win, int rank)
{
    int peer = window_peer(win, rank);
    win->targets[rank].is_dirty = false;
    win->targets[rank].unanswered_bytes = 0;
    return has_left(&peer) ? MPI_SUCCESS : window_wait(win, has_left, &peer);
}

static inline int drain(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    if (likely(!target->transfers))
        return MPI_SUCCESS;
    target->awaited_drain = target->drains + 1;
    return window_wait(win, count_is_reached, &(struct count_goal){&target->drains, target->awaited_drain});
}

/* Further transfers must not starve a thread that waits for them. */
int remote_begin_transfer(struct win *win, int rank)
{
    int error = win->targets[rank].awaited_drain <= win->targets[rank].drains ? MPI_SUCCESS : drain(win, rank);
    mark_busy(win, rank);
    return error;
}

/* From the end: another thread that tidies the list meanwhile moves ranks only toward its start. */
static int for_busy_ranks(struct win *win, int (*wait)(struct win *win, int rank))
{
    int error = MPI_SUCCESS;
    for (int i = win->busy_count; i > 0 && !error; i = (int)min64(i - 1, win->busy_count))
        error = wait(win, win->busy_ranks[i - 1]);
    return error;
}

int remote_drain(struct win *win, int rank)
{
    return rank == ANY ? for_busy_ranks(win, drain) : drain(win, rank);
}

static inline int await_replies(struct win *win, int rank, bool at_target)
{
    const struct target *target = &win->targets[rank];
    struct count_goal wait = {&target->replies_come, target->replies_asked};
    int error = at_target || target->transfers > target->staged_puts ? drain(win, rank) : MPI_SUCCESS;
    return error || count_is_reached(&wait) ? error : window_wait(win, count_is_reached, &wait);
}

static int await_at_target(struct win *win, int rank)
{
    return await_replies(win, rank, true);
}

static int await_at_origin(struct win *win, int rank)
{
    return await_replies(win, rank, false);
}

int remote_ping(struct win *win, int rank)
{
    ask(win, rank, VERB_FLUSH);
    return await_at_origin(win, rank);
}

static inline void begin_completion(struct win *win, int rank, bool at_target)
{
    struct target *target = &win->targets[rank];
    if (at_target && target->is_dirty)
        ask(win, rank, VERB_FLUSH);
    if (target->pieces)
        target->completes_each = at_target && target->pieces == 1;
    target->pieces = 0;
}

static int report_refusal(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    if (likely(!target->refusal))
        return MPI_SUCCESS;
    int error = fail(target->refusal_class, "%s", target->refusal);
    free(target->refusal);
    target->refusal = NULL;
    return error;
}

static NOINLINE int complete_all(struct win *win, bool at_target)
{
    for (int i = 0; i < win->busy_count; i++)
        begin_completion(win, win->busy_ranks[i], at_target);
    int error = for_busy_ranks(win, at_target ? await_at_target : await_at_origin), kept = 0;
    for (int i = 0; i < win->busy_count; i++) {
        struct target *target = &win->targets[win->busy_ranks[i]];
        int refusal = report_refusal(win, win->busy_ranks[i]);
        error = error ? error : refusal;
        target->is_busy = target->is_dirty || target->transfers || !list_is_empty(&target->awaited);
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
    begin_completion(win, rank, at_target);
    int error = await_replies(win, rank, at_target);
    return error ? error : report_refusal(win, rank);
}

/* Lists the runs of the next `bytes`, as far as there is room, and returns how many bytes they hold. */
static int64_t list_runs(const struct operation *operation, int64_t offset, int64_t bytes, struct runs *list,
                         uint16_t *count)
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

/* Sends a piece of `length` with all that follows it. If it fetches, returns the record of its `bytes`. */
static inline ALWAYS_INLINE struct reply *post(struct win *win, int rank, const struct piece *piece, size_t length,
                                               int64_t bytes, bool has_request)
{
    struct target *target = &win->targets[rank];
    bool fetches = piece->action.fetches;
    if (win->has_passed_fence && win->after_fence)
        target->unanswered_bytes += (int64_t)length + REPLY_OVERHEAD;
    bool confirms =
        !fetches && ((target->completes_each && !target->pieces) || target->unanswered_bytes > AWAITED_BYTES_LIMIT / 4);
    /* An epoch other than that of MPI_Win_lock_all tends to end soon, with a message that this one can travel with. */
    window_send_ahead(win, rank, VERB_OPERATE | (confirms ? WANTS_REPLY : 0), piece, length,
                      !win->is_locked_all && !has_request);
    target->pieces += target->pieces < 2;
    if (fetches)
        return expect(win, rank, bytes);
    if (confirms) {
        expect(win, rank, 0);
    } else {
        target->is_dirty = true;
        mark_busy(win, rank);
    }
    return NULL;
}

/* Returns the bytes that the piece covers, which are whole elements. */
static int64_t send_piece(struct win *win, const struct operation *operation, int64_t offset, struct request *request)
{
    static struct {
        struct piece piece;
        struct runs list[AM_PAYLOAD_LIMIT / sizeof(struct runs)];
    } message;
    struct action action = message.piece.action = operation->action;
    int64_t rest = operation->bytes - offset;
    int64_t bytes = list_runs(operation, offset, min64(rest, PIECE_BYTES), message.list, &message.piece.run_count);
    if (bytes < rest && bytes % operation->unit)
        bytes = list_runs(operation, offset, bytes - bytes % operation->unit, message.list, &message.piece.run_count);
    if (message.piece.run_count == 1 && message.list[0].count == 1)
        message.piece = (struct piece){action, 0, (uint16_t)bytes, message.list[0].at};
    char *data = (char *)(message.list + message.piece.run_count);
    size_t origin_bytes = action_origin_bytes(action, (size_t)bytes);
    if (origin_bytes)
        datatype_pack(operation->origin_type, operation->origin, offset, data, origin_bytes);

    struct reply *reply =
        post(win, operation->rank, &message.piece, (size_t)(data - (char *)&message) + origin_bytes, bytes, request);
    if (reply) {
        reply->base = operation->result;
        reply->type = object_retain(&operation->result_type->object);
        reply->offset = offset;
        if (request && bytes == rest)
            reply->request = remote_tie_to_peer(request, window_peer(win, operation->rank));
    }
    return bytes;
}

static inline bool may_send(void *subject)
{
    const struct target *target = subject;
    return target->awaited_bytes < AWAITED_BYTES_LIMIT && !am_is_congested(target->peer);
}

bool remote_try_short(struct win *win, int rank, struct piece piece, const void *origin, void *result)
{
    struct {
        struct piece piece;
        char data[SHORT_BYTES];
    } message;
    if (unlikely(win->targets[rank].transfers || !may_send(&win->targets[rank])))
        return false;
    size_t origin_bytes = action_origin_bytes(piece.action, piece.bytes);
    if (origin_bytes > SHORT_BYTES)
        __builtin_unreachable();
    message.piece = piece;
    copy_small(message.data, origin, origin_bytes);
    struct reply *reply = post(win, rank, &message.piece, sizeof piece + origin_bytes, piece.bytes, false);
    if (reply)
        reply->base = result;
    return true;
}

static int send_pieces(struct win *win, const struct operation *operation, struct request *request)
{
    struct target *target = &win->targets[operation->rank];
    for (int64_t offset = 0; offset < operation->bytes;) {
        int error = may_send(target) ? MPI_SUCCESS : window_wait(win, may_send, target);
        if (error)
            return error;
        offset += send_piece(win, operation, offset, request);
    }
    return MPI_SUCCESS;
}

static bool is_one_piece(const struct operation *operation)
{
    static struct runs list[PIECE_RUNS];
    uint16_t count;
    return operation->bytes <= PIECE_BYTES &&
           list_runs(operation, 0, operation->bytes, list, &count) == operation->bytes;
}

/* An origin on a device comes to the host first, and not piece by piece. */
static NOINLINE int send_from_device(struct win *win, const struct operation *operation, struct request *request)
{
    struct operation staged = *operation;
    int error = window_stage_origin(&staged);
    if (error)
        return error;
    error = send_pieces(win, &staged, request);
    free((void *)staged.origin);
    return error;
}

int remote_operate(struct win *win, const struct operation *operation, struct request *request)
{
    /* Pieces must not overtake transfers. */
    bool is_bulk = bulk_suits(operation);
    int error = is_bulk ? remote_begin_transfer(win, operation->rank) : drain(win, operation->rank);
    if (error)
        return error;
    if (is_bulk) {
        bulk_start(win, operation, request);
        return MPI_SUCCESS;
    }
    /* Only the target knows what is attached, and it checks each piece separately. So that a refused operation writes
     * nothing, a long one is first sent as a dry run without data. */
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC && operation->action.op != OP_NO_OP && !is_one_piece(operation)) {
        struct operation dry_run = *operation;
        dry_run.action = (struct action){.op = OP_NO_OP};
        error = send_pieces(win, &dry_run, NULL);
        if (error || (error = remote_complete(win, operation->rank, true)))
            return error;
    }
    return window_reads_device(operation) ? send_from_device(win, operation, request)
                                          : send_pieces(win, operation, request);
}
