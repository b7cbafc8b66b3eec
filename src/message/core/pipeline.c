/* Moving the bytes of transfers between GPU memory and the transports. */
#include "message/core/pipeline.h"

#include "base/clock.h"
#include "base/memory.h"
#include "datatype/device.h"
#include "job/job.h"
#include "object/error.h"
#include "transport/core/doorbell.h"

enum {
    PACKS_AHEAD = 2,    /* of the piece that is leaving, so that the device has work when the next one is taken */
    UNPACKS_BEHIND = 8, /* a receiver cannot refuse a frame, so with more it waits for the oldest */
    ALLOCATED_PIECE_BYTES = 2 * EAGER_LIMIT, /* small, since every peer may need one */
    /* A sleeper looks at a copy again after a share of the time that it has taken so far. */
    NAP_SHARE = 4,
    SHORTEST_NAP = 20 * MICROSECOND,
    LONGEST_NAP = MILLISECOND
};

_Static_assert(GPU_PIECE_BYTES % EAGER_LIMIT == 0, "a piece holds any eager message, and whole frames");

/* A peer's pieces whose copies have been started, the oldest first. It exists only while there are any. */
struct device_pipeline {
    struct list packs, unpacks, puts;
    int last_unpacks; /* the others hold up nothing, and are looked at only when a further one starts */
};

static struct device_piece *piece_at(struct list *link)
{
    return CONTAINER_OF(link, struct device_piece, link);
}

static struct device_piece *piece_create(struct request *request, int64_t offset, int64_t length)
{
    return duplicate(
        &(struct device_piece){.request = request, .offset = offset, .length = length, .origin = PIECE_BORROWED}, 1,
        sizeof(struct device_piece));
}

/* For the bytes from `offset` toward `end`. Null if the pool is empty and the piece not `is_needed` now. */
static struct device_piece *piece_take(struct request *request, int64_t offset, int64_t end, bool is_needed)
{
    char *pinned = gpu_take_piece(request->transfer.type->place);
    if (!pinned && !is_needed)
        return NULL;
    struct device_piece *piece =
        piece_create(request, offset, min64(end - offset, pinned ? GPU_PIECE_BYTES : ALLOCATED_PIECE_BYTES));
    piece->origin = pinned ? PIECE_PINNED : PIECE_ALLOCATED;
    piece->bytes = pinned ? pinned : allocate(1, (size_t)piece->length + 1);
    return piece;
}

static void note_result(struct device_piece *piece, int error)
{
    if (likely(!error))
        return;
    piece->is_copying = false;
    piece->has_failed = true;
    request_fail(piece->request, error, "%s", error_explanation());
}

static bool has_finished(struct device_piece *piece, bool waits)
{
    if (!piece->is_copying)
        return true;
    bool finished = true;
    int error = waits ? gpu_wait(&piece->copy) : gpu_test(&piece->copy, &finished);
    piece->is_copying = !finished;
    note_result(piece, error);
    return !piece->is_copying;
}

/* `error` is from starting its copy. */
static void follow_copy(struct device_piece *piece, int error, bool waits)
{
    piece->is_copying = true;
    piece->started_at = clock_nanoseconds();
    note_result(piece, error);
    has_finished(piece, waits);
}

static void pack(struct device_piece *piece, bool waits)
{
    const struct transfer *send = &piece->request->transfer;
    if (piece->length)
        follow_copy(
            piece,
            device_pack_start(send->type, send->base, piece->offset, piece->bytes, (size_t)piece->length, &piece->copy),
            waits);
}

static void unpack(struct device_piece *piece, bool waits)
{
    const struct transfer *receive = &piece->request->transfer;
    follow_copy(piece,
                device_unpack_start(receive->type, receive->base, piece->offset, piece->bytes, (size_t)piece->length,
                                    &piece->copy),
                waits);
}

void piece_free(struct device_piece *piece)
{
    has_finished(piece, true);
    if (piece->origin == PIECE_PINNED)
        gpu_return_piece(piece->bytes);
    else if (piece->origin == PIECE_ALLOCATED)
        free(piece->bytes);
    else if (piece->origin == PIECE_IMPORTED)
        gpu_release(piece->bytes);
    free(piece);
}

static struct device_pipeline *pipeline_of(struct peer *peer)
{
    if (!peer->pipeline) {
        peer->pipeline = allocate_zeroed(1, sizeof *peer->pipeline);
        list_init(&peer->pipeline->packs);
        list_init(&peer->pipeline->unpacks);
        list_init(&peer->pipeline->puts);
        peer_mark_busy(peer);
    }
    return peer->pipeline;
}

/* Of one request, or of all if that is null. */
static void drop_pieces(struct list *pieces, const struct request *request)
{
    LIST_FOR_EACH(link, pieces) {
        if (request && piece_at(link)->request != request)
            continue;
        list_remove(link);
        piece_free(piece_at(link));
    }
}

bool pipeline_pack_eager(struct request *request)
{
    struct transfer *send = &request->transfer;
    if (!send->piece) {
        send->piece = piece_take(request, 0, send->total, true);
        pack(send->piece, true);
    }
    return !send->piece->has_failed;
}

static struct transfer *stream_at(struct list *link)
{
    return CONTAINER_OF(link, struct transfer, link);
}

/* Goes on into the following streams, so that the copies of short messages overlap with sending too. */
static void pack_ahead(struct transfer *first)
{
    struct peer *peer = first->peer;
    struct transfer *send = first;
    int64_t offset = first->piece ? piece_end(first->piece) : first->moved;
    size_t count = peer->pipeline ? list_length(&peer->pipeline->packs) : 0;
    if (count) {
        struct device_piece *newest = piece_at(peer->pipeline->packs.previous);
        send = &newest->request->transfer;
        offset = piece_end(newest);
    }
    for (; count < PACKS_AHEAD; count++) {
        if (offset == send->total) {
            if (send->link.next == &peer->streams || !stream_at(send->link.next)->type->place)
                return;
            send = stream_at(send->link.next);
            offset = 0;
        }
        bool is_needed = !count && !first->piece && send == first;
        struct device_piece *piece =
            piece_take(CONTAINER_OF(send, struct request, transfer), offset, send->total, is_needed);
        if (!piece)
            return;
        pack(piece, false);
        list_append(&pipeline_of(peer)->packs, &piece->link);
        offset = piece_end(piece);
    }
}

/* For one that ends without a last FRAME_DATA. */
static void end_send(struct request *request, bool has_failed)
{
    struct transfer *send = &request->transfer;
    union header end = {.token = send->remote_token, .label = has_failed ? FRAME_FAILED : FRAME_PLACED};
    send->stage = TRANSFER_IDLE;
    peer_send_frame(send->peer, end, request->explanation, has_failed ? strlen(request->explanation) : 0, request);
}

enum supply pipeline_supply(struct request *request)
{
    struct transfer *send = &request->transfer;
    if (send->piece && send->moved == piece_end(send->piece)) {
        if (send->peer->link.is_borrowing)
            return SUPPLY_LATER;
        pipeline_drop_piece(send);
    }
    pack_ahead(send);
    if (send->piece || send->moved == send->total)
        return SUPPLY_READY;
    struct list *packs = &send->peer->pipeline->packs;
    struct device_piece *next = piece_at(packs->next);
    if (!has_finished(next, false))
        return SUPPLY_LATER;
    if (next->has_failed) {
        drop_pieces(packs, request);
        list_remove(&send->link);
        end_send(request, true);
        return SUPPLY_BROKEN_OFF;
    }
    list_remove(&next->link);
    send->piece = next;
    return SUPPLY_READY;
}

static bool is_device_run(const struct transfer *transfer)
{
    return transfer->type->place && device_is_one_run(transfer->type, transfer->base, transfer->capacity);
}

static void *first_byte(const struct transfer *transfer)
{
    return displace(transfer->base, transfer->type->true_lb);
}

bool pipeline_put(struct request *request, const struct gpu_ticket *ticket)
{
    struct transfer *send = &request->transfer;
    struct gpu_place *place = send->type->place, *to_place = place;
    if (!is_device_run(send))
        return false;
    void *to = ticket ? gpu_import(place, ticket) : NULL;
    if (send->peer->link.peer == job.rank) {
        const struct transfer *receive = &peer_request(send->peer, send->remote_token, RECEIVE_AWAITING_DATA)->transfer;
        to = is_device_run(receive) ? first_byte(receive) : NULL;
        to_place = receive->type->place;
    }
    if (!to)
        return false;
    struct device_piece *piece = piece_create(request, 0, send->total);
    piece->bytes = to;
    piece->origin = ticket ? PIECE_IMPORTED : PIECE_BORROWED;
    follow_copy(piece, gpu_start(&piece->copy, to_place, to, place, first_byte(send), send->total), false);
    list_append(&pipeline_of(send->peer)->puts, &piece->link);
    send->stage = TRANSFER_COPYING;
    return true;
}

static bool end_puts(struct device_pipeline *pipeline, bool waits)
{
    bool moved = false;
    for (; !list_is_empty(&pipeline->puts) && has_finished(piece_at(pipeline->puts.next), waits); moved = true) {
        struct device_piece *piece = piece_at(pipeline->puts.next);
        struct request *request = piece->request;
        bool has_failed = piece->has_failed;
        list_remove(&piece->link);
        piece_free(piece);
        end_send(request, has_failed);
    }
    return moved;
}

void pipeline_answer(struct request *request, union header cts, const struct rts *rts)
{
    const struct transfer *receive = &request->transfer;
    int number = receive->peer->link.peer;
    if (request->on_complete == request_free_when_over) /* Now that it is sure to end, MPI_Finalize must wait. */
        request_abandon(request);
    struct cts_with_ticket answer = {.send_token = rts->token};
    if (rts->is_device_run && is_device_run(receive) && cts.bytes > EAGER_LIMIT && number != job.rank &&
        transports_shm_member(number) >= 0 &&
        gpu_export(receive->type->place, first_byte(receive), cts.bytes, &answer.ticket)) {
        cts.label = FRAME_TICKET;
        peer_send_frame(receive->peer, cts, &answer, sizeof answer, NULL);
    } else {
        peer_send_control(receive->peer, cts, rts->token, NULL);
    }
}

/* The piece that is to take the byte at `offset`. */
static struct device_piece *filling_piece(struct request *request, int64_t offset)
{
    struct transfer *receive = &request->transfer;
    if (!receive->piece)
        receive->piece = piece_take(request, offset, request->bytes, true);
    return receive->piece;
}

void pipeline_store_eager(struct request *request, const void *part, size_t length)
{
    struct transfer *receive = &request->transfer;
    struct device_piece *piece = filling_piece(request, 0);
    if (receive->moved + (int64_t)length > piece->length)
        die_of_frame("an eager message that is too long");
    memcpy(piece->bytes + receive->moved, part, length);
    if (receive->moved + (int64_t)length < request->bytes)
        return;
    unpack(piece, true);
    pipeline_drop_piece(receive);
}

void *pipeline_landing(struct request *request, size_t length)
{
    int64_t offset = request->transfer.moved;
    struct device_piece *piece = filling_piece(request, offset);
    return offset + (int64_t)length <= piece_end(piece) ? piece->bytes + (offset - piece->offset) : NULL;
}

static void add_unpack(struct device_piece *piece, bool is_last)
{
    struct transfer *receive = &piece->request->transfer;
    struct device_pipeline *pipeline = pipeline_of(receive->peer);
    list_append(&pipeline->unpacks, &piece->link);
    piece->is_last = is_last;
    pipeline->last_unpacks += is_last;
    if (is_last)
        receive->stage = TRANSFER_COPYING;
}

/* Waits until no more than `most_left` are in flight. */
static bool end_unpacks(struct device_pipeline *pipeline, size_t most_left)
{
    struct list *unpacks = &pipeline->unpacks;
    bool moved = false;
    for (; !list_is_empty(unpacks) && has_finished(piece_at(unpacks->next), list_length(unpacks) > most_left);
         moved = true) {
        struct device_piece *piece = piece_at(unpacks->next);
        struct request *ended = piece->is_last ? piece->request : NULL;
        pipeline->last_unpacks -= piece->is_last;
        list_remove(&piece->link);
        piece_free(piece);
        if (ended)
            request_end_transfer(ended);
    }
    return moved;
}

/* After a failed copy it still takes the rest, so that the sender ends. */
void pipeline_on_data(struct request *request, const void *part, size_t length)
{
    struct transfer *receive = &request->transfer;
    struct device_pipeline *grown = NULL;
    if ((int64_t)length > receive->total - receive->moved)
        die_of_frame("more of a message than it had announced");
    while (length) {
        struct device_piece *piece = filling_piece(request, receive->moved);
        int64_t taken = min64((int64_t)length, piece_end(piece) - receive->moved);
        char *place = piece->bytes + (receive->moved - piece->offset);
        if (place != part)
            memcpy(place, part, (size_t)taken);
        part = displace(part, taken);
        length -= (size_t)taken;
        receive->moved += taken;
        if (receive->moved < piece_end(piece))
            break;
        receive->piece = NULL;
        unpack(piece, false);
        add_unpack(piece, receive->moved == receive->total);
        grown = receive->peer->pipeline;
    }
    if (grown)
        end_unpacks(grown, UNPACKS_BEHIND);
}

void pipeline_break_off(struct request *request)
{
    pipeline_drop_piece(&request->transfer);
    add_unpack(piece_create(request, 0, 0), true);
}

static void free_if_empty(struct peer *peer)
{
    struct device_pipeline *pipeline = peer->pipeline;
    if (!list_is_empty(&pipeline->packs) || !list_is_empty(&pipeline->unpacks) || !list_is_empty(&pipeline->puts))
        return;
    free(pipeline);
    peer->pipeline = NULL;
}

bool pipeline_poll(struct peer *peer)
{
    bool moved = end_puts(peer->pipeline, false);
    if (peer->pipeline->last_unpacks)
        moved |= end_unpacks(peer->pipeline, UNPACKS_BEHIND);
    free_if_empty(peer);
    return moved;
}

static int64_t oldest_start(const struct list *pieces)
{
    return list_is_empty(pieces) ? INT64_MAX : piece_at(pieces->next)->started_at;
}

int64_t pipeline_awaited_since(const struct peer *peer)
{
    const struct device_pipeline *pipeline = peer->pipeline;
    int64_t since = oldest_start(&pipeline->puts);
    if (pipeline->last_unpacks)
        since = min64(since, oldest_start(&pipeline->unpacks));
    return peer_needs_room(peer) ? since : min64(since, oldest_start(&pipeline->packs));
}

void pipeline_wake_for(int64_t awaited_since)
{
    doorbell_set_alarm(min64(max64((clock_nanoseconds() - awaited_since) / NAP_SHARE, SHORTEST_NAP), LONGEST_NAP));
}

void pipeline_settle(struct peer *peer)
{
    end_puts(peer->pipeline, true);
    end_unpacks(peer->pipeline, 0);
    drop_pieces(&peer->pipeline->packs, NULL);
    free_if_empty(peer);
}

static void drop_own_piece(struct request *request, void *unused UNUSED)
{
    pipeline_drop_piece(&request->transfer);
}

void pipelines_stop(void)
{
    LIST_FOR_EACH(link, &main_channel.busy_peers)
        if (CONTAINER_OF(link, struct peer, busy)->pipeline)
            pipeline_settle(CONTAINER_OF(link, struct peer, busy));
    requests_visit_active(drop_own_piece, NULL);
}
