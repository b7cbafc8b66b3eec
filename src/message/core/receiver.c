/* The receiving side. It takes every frame that comes, and never waits. */
#include "message/core/receiver.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "job/job.h"
#include "message/core/active_message.h"
#include "message/core/channels.h"
#include "message/core/loss.h"
#include "message/core/one_copy.h"
#include "message/core/origin.h"
#include "message/core/receive_errors.h"
#include "message/core/sender.h"

#include <stdlib.h>

/* Below this, a system call costs more than it saves (sweep of halo). */
enum { KERNEL_COPY_MINIMUM = 32 << 10 };

/* The start of a longer message has left the cache before the program reads it (row "latency 8 MiB"). */
enum { CACHED_LIMIT = 6 << 20 };

/* From here on `bytes` is how much of the message the receive keeps. */
static inline void match(struct request *request, const struct envelope *envelope, int64_t total, uint32_t signature,
                         bool may_be_typed, const struct unexpected *stored)
{
    struct transfer *transfer = &request->transfer;
    request->source = envelope->source;
    request->tag = envelope->tag;
    request->bytes = transfer->total = total;
    transfer->moved = 0;
    if (unlikely((transfer->signature | (may_be_typed ? signature : 0))
                     ? signature != transfer->signature || total != transfer->capacity
                     : total > transfer->capacity))
        receive_fail_if_mismatched(request, total, signature, stored);
}

/* Only for a direct type. */
static inline void *next_place(const struct transfer *transfer)
{
    return displace(transfer->base, transfer->type->true_lb + transfer->moved);
}

static void fold_in(const struct transfer *transfer, const void *part, size_t length)
{
    void *out = next_place(transfer);
    const void *other = displace(transfer->fold.other, transfer->moved);
    if (transfer->fold.other_is_left)
        transfer->fold.kernel(out, other, part, length);
    else
        transfer->fold.kernel(out, part, other, length);
}

static NOINLINE void store_part(struct request *request, const void *part, size_t length)
{
    const struct transfer *transfer = &request->transfer;
    if (transfer->fold.kernel)
        fold_in(transfer, part, length);
    else if (transfer->type->direct && part == next_place(transfer))
        return;
    else if (request->bytes > CACHED_LIMIT && transfer->type->direct)
        copy_past_caches(next_place(transfer), part, length);
    else if (!transfer->type->direct && datatype_is_twin(transfer->type))
        pipeline_store_eager(request, part, length);
    else
        datatype_unpack(transfer->type, transfer->base, transfer->moved, part, length);
}

/* Stores the next part of the message, and returns whether it was the last. */
static inline ALWAYS_INLINE bool absorb_inline(struct request *request, const void *part, size_t length)
{
    struct transfer *transfer = &request->transfer;
    int64_t kept = min64((int64_t)length, request->bytes - transfer->moved);
    if (likely(kept > 0)) {
        if (likely(kept <= COPY_SMALL_LIMIT && transfer->type->direct && !transfer->fold.kernel))
            copy_small(next_place(transfer), part, (size_t)kept);
        else
            store_part(request, part, (size_t)kept);
    }
    transfer->moved += (int64_t)length;
    return transfer->moved >= transfer->total;
}

static NOINLINE bool absorb(struct request *request, const void *part, size_t length)
{
    return absorb_inline(request, part, length);
}

/* Returns how many bytes at the start of the message are still to come. */
static int64_t read_directly(struct request *request, struct peer *peer, uint64_t address)
{
    struct transfer *transfer = &request->transfer;
    struct link *link = &peer->link;
    if (!address || request->bytes < KERNEL_COPY_MINIMUM || !transfer->type->direct || transfer->fold.kernel ||
        !link->transport->read)
        return request->bytes;
    return (int64_t)link->transport->read(link, next_place(transfer), address, (size_t)request->bytes);
}

/* The same, with one copy where either buffer is in a shared heap. If both are, a sender that waits copies half. */
static int64_t share_copying(struct request *request, struct peer *peer, const struct rts *rts)
{
    struct transfer *transfer = &request->transfer;
    const char *from = one_copy_accept(peer, rts->place.key, request->bytes);
    bool is_plain = transfer->type->direct && !transfer->fold.kernel;
    uint64_t key = is_plain ? one_copy_offer(peer, next_place(transfer), request->bytes) : 0;
    int64_t left = from ? 0 : read_directly(request, peer, rts->place.address);
    if (from && key && !rts->place.address && !job.oversubscribed)
        left = round_up(request->bytes / 2, CACHE_LINE);
    if (left && key) {
        transports.outside_writes++;
        peer_send_control(peer, (union header){.token = rts->token, .bytes = left, .label = FRAME_PLACE}, key, NULL);
    }
    if (from) {
        int64_t began = clock_nanoseconds();
        transfer->moved = left;
        absorb(request, from + left, (size_t)(request->bytes - left));
        transfer->moved = 0;
        one_copy_record(peer, request->bytes - left, began);
    }
    return left;
}

/* Returns false if the receive is not one whose sender should write it by kernel copy. valgrind would not see that
 * write, and would take the memory for undefined. */
static bool offer_address(const struct request *request, struct peer *peer, const struct rts *rts)
{
    const struct transfer *transfer = &request->transfer;
    if (likely(!(transfer->signature & SIGNATURE_PEER_COPIES)) || !request->bytes || !transfer->type->direct ||
        transports_shm_member(peer->link.peer) < 0 || one_copy_offer(peer, next_place(transfer), request->bytes) ||
        process_is_under_valgrind())
        return false;
    transports.outside_writes++;
    peer_send_control(peer, (union header){.token = rts->token, .bytes = request->bytes, .label = FRAME_ADDRESS},
                      (uintptr_t)next_place(transfer), NULL);
    return true;
}

static void on_fetched(void *subject)
{
    struct request *request = subject;
    request->transfer.stage = TRANSFER_IDLE;
    peer_send_control(request->transfer.peer, (union header){.label = FRAME_CTS}, request->transfer.remote_token,
                      request);
}

static bool start_fetch(struct request *request, struct peer *peer, const struct rts *rts)
{
    struct transfer *transfer = &request->transfer;
    transfer->remote_token = rts->token;
    return remote_place_exists(&rts->place) && transfer->type->direct && !transfer->fold.kernel &&
           peer->link.transport->copy(&peer->link, &(struct remote_copy){next_place(transfer), (size_t)request->bytes,
                                                                         rts->place, false, on_fetched, request});
}

static NOINLINE void answer_for_device(struct request *request, struct peer *peer, const struct rts *rts)
{
    struct transfer *transfer = &request->transfer;
    transfer->total = request->bytes;
    transfer->peer = peer;
    transfer->stage = RECEIVE_AWAITING_DATA;
    union header header = {.token = request->object.handle, .bytes = transfer->total, .label = FRAME_CTS};
    pipeline_answer(request, header, rts);
}

static void answer_rts(struct request *request, struct peer *peer, const struct rts *rts)
{
    struct transfer *transfer = &request->transfer;
    struct rts placeless;
    if (rts_is_stale(rts)) {
        peer = rts_sender(rts, peer);
        placeless = (struct rts){.total = rts->total, .token = rts->token};
        rts = &placeless;
    }
    if (datatype_is_twin(transfer->type) && request->bytes) {
        answer_for_device(request, peer, rts);
        return;
    }
    transfer->total = offer_address(request, peer, rts) ? request->bytes : share_copying(request, peer, rts);
    bool is_over = transfer->total == 0;
    transfer->peer = peer;
    transfer->stage = is_over ? TRANSFER_IDLE : RECEIVE_AWAITING_DATA;
    if (!is_over && peer->link.transport->copy && start_fetch(request, peer, rts))
        return;
    union header header = {.token = request->object.handle, .bytes = transfer->total, .label = FRAME_CTS};
    /* The receive lasts until the sender has been told, so that the sender never waits for a rank that computes. */
    peer_send_control(peer, header, rts->token, is_over ? request : NULL);
}

struct late_answer {
    struct task task;
    struct request *request;
    struct peer *peer;
    struct rts rts;
};

/* The loss of the peer has ended the request. */
static void answer_late(struct task *task)
{
    struct late_answer *answer = CONTAINER_OF(task, struct late_answer, task);
    if (!answer->peer->loss)
        answer_rts(answer->request, answer->peer, &answer->rts);
    free(answer);
}

/* A kernel copy is slow, and pays only in a receiver that has nothing else to do. So it is left to progress, by when
 * the sender may be waiting too (row "halo around computing"). */
static void answer_early_rts(struct request *request, struct peer *peer, const struct rts *rts)
{
    int member = transports_shm_member(peer->link.peer);
    if (member < 0 || !rts->place.address || request->bytes < KERNEL_COPY_MINIMUM ||
        shared_memory_is_attended(member) || peer->link.peer == job.rank) {
        answer_rts(request, peer, rts);
        return;
    }
    struct late_answer answer = {{.run = answer_late, .suits_service = true}, request, peer, *rts};
    request->transfer.peer = peer;
    request->transfer.stage = RECEIVE_AWAITING_DATA;
    progress_defer(duplicate(&answer, 1, sizeof answer));
}

void receiver_take(struct request *request, struct unexpected *unexpected)
{
    struct peer *peer = unexpected->peer;
    match(request, &unexpected->envelope, unexpected->rts.total, unexpected->signature, true, unexpected);
    if (unlikely(peer->loss) && (unexpected->is_rts || unexpected->arrived < unexpected->rts.total)) {
        loss_fail(request, peer->loss);
    } else if (unexpected->is_rts && unlikely(!unexpected->rts.token)) {
        receive_fail_with_sender(request, unexpected->data, unexpected->arrived);
        request_complete(request);
    } else if (unexpected->is_rts) {
        answer_early_rts(request, peer, &unexpected->rts);
    } else if (absorb(request, unexpected->data, unexpected->arrived)) {
        request_complete(request);
    } else {
        peer->filling_unexpected = NULL;
        peer->filling_receive = request;
    }
    unexpected_free(unexpected);
}

/* Returns whether the part was the last. */
static bool keep_part(struct unexpected *unexpected, const void *part, size_t length)
{
    if (unexpected->arrived + length > (uint64_t)unexpected->rts.total)
        die_of_frame("more of a message than it had announced");
    memcpy(unexpected->data + unexpected->arrived, part, length);
    unexpected->arrived += (uint32_t)length;
    return unexpected->arrived == unexpected->rts.total;
}

static inline ALWAYS_INLINE struct unexpected *keep_start(struct peer *peer, const union header *header, int64_t total,
                                                          const void *part, size_t length)
{
    if (total > EAGER_LIMIT)
        die_of_frame("an eager message that is too long");
    struct unexpected *unexpected = unexpected_create(peer, header, (size_t)total);
    if (!keep_part(unexpected, part, length))
        peer->filling_unexpected = unexpected;
    return unexpected;
}

/* `peer` may be null for that of `from` in the main channel, which a message that finds its receive does not need. */
static inline void on_eager(struct peer *peer, int from, const union header *header, int64_t total, const void *part,
                            size_t length)
{
    struct request *request = matching_take_receive(&header->envelope);
    if (!request) {
        unexpected_screen(keep_start(peer ? peer : peer_get(from), header, total, part, length));
        return;
    }
    match(request, &header->envelope, total, frame_signature(header), false, NULL);
    if (likely(absorb_inline(request, part, length)))
        request_complete(request);
    else
        (peer ? peer : peer_get(from))->filling_receive = request;
}

/* A typed or failed message is stored as an unexpected one first, so that the usual paths need not look for either. */
static void match_stored(struct unexpected *unexpected)
{
    if (CHECKS_FULLY && unexpected->peer->announced.origin)
        origin_on_arrival(unexpected);
    struct request *request = matching_take_receive(&unexpected->envelope);
    if (!request) {
        unexpected_screen(unexpected);
        return;
    }
    matching_remove_unexpected(unexpected);
    receiver_take(request, unexpected);
}

static void on_more(struct peer *peer, const void *part, size_t length)
{
    struct request *request = peer->filling_receive;
    if (peer->filling_unexpected) {
        if (keep_part(peer->filling_unexpected, part, length))
            peer->filling_unexpected = NULL;
    } else if (!request) {
        die_of_frame("part of a message without its start");
    } else if (absorb(request, part, length)) {
        peer->filling_receive = NULL;
        request_complete(request);
    }
}

static void on_rts(struct peer *peer, const union header *header, const void *payload, size_t length)
{
    struct rts rts;
    if (length < sizeof rts || length > sizeof rts + EXPLANATION_BYTES)
        die_of_frame("an offer of the wrong length");
    memcpy(&rts, payload, sizeof rts);
    if (rts.total < 0)
        die_of_frame("an offer of a negative size");
    rts.place.restarts = transports.restarts;
    if (unlikely(!rts.token || peer->announced.origin)) {
        struct unexpected *stored = unexpected_create(peer, header, length - sizeof rts);
        keep_part(stored, displace(payload, sizeof rts), length - sizeof rts);
        stored->rts = rts;
        match_stored(stored);
        return;
    }
    struct request *request = matching_take_receive(&header->envelope);
    if (!request) {
        struct unexpected *unexpected = unexpected_create(peer, header, 0);
        unexpected->rts = rts;
        unexpected_screen(unexpected);
        return;
    }
    match(request, &header->envelope, rts.total, frame_signature(header), true, NULL);
    answer_rts(request, peer, &rts);
}

static void on_data(struct peer *peer, const union header *header, const void *part, size_t length)
{
    struct request *request = peer_request(peer, header->token, RECEIVE_AWAITING_DATA);
    if (datatype_is_twin(request->transfer.type))
        pipeline_on_data(request, part, length);
    else if (absorb(request, part, length))
        request_end_transfer(request);
}

static COLD void on_failed(struct peer *peer, const union header *header, const char *why, size_t length)
{
    struct request *request = peer_request(peer, header->token, RECEIVE_AWAITING_DATA);
    receive_fail_with_sender(request, why, length);
    if (datatype_is_twin(request->transfer.type))
        pipeline_break_off(request);
    else
        request_end_transfer(request);
}

static NOINLINE void on_ticket(struct peer *peer, const union header *header, const void *payload, size_t length)
{
    struct cts_with_ticket answer;
    if (length != sizeof answer)
        die_of_frame("a ticket of the wrong length");
    memcpy(&answer, payload, sizeof answer);
    sender_on_cts(peer, header, answer.send_token, &answer.ticket);
}

void *receiver_landing(int from, const struct frame_header *frame, size_t length)
{
    const union header *header = (const union header *)frame;
    if (frame_kind_of(header) != FRAME_DATA)
        die_of_frame("a frame that is too long");
    if (peer_get(from)->loss)
        return NULL;
    struct request *request = peer_request(peer_get(from), header->token, RECEIVE_AWAITING_DATA);
    const struct transfer *transfer = &request->transfer;
    bool fits = (int64_t)length <= transfer->total - transfer->moved;
    if (fits && datatype_is_twin(transfer->type))
        return pipeline_landing(request, length);
    return fits && transfer->type->direct && !transfer->fold.kernel ? next_place(transfer) : NULL;
}

NOINLINE void receiver_on_peers_frame(struct peer *peer, const union header *header, const void *payload, size_t length)
{
    uint64_t word = 0;
    if (length == sizeof word)
        memcpy(&word, payload, sizeof word);
    switch (frame_kind_of(header)) {
    case FRAME_WHOLE:
        on_eager(peer, peer->link.peer, header, (int64_t)length, payload, length);
        break;
    case FRAME_FIRST:
    case FRAME_TYPED:
        if (peer->filling_receive || peer->filling_unexpected)
            die_of_frame("the start of a message before the end of the last");
        if (frame_kind_of(header) == FRAME_FIRST)
            on_eager(peer, peer->link.peer, header, header->total, payload, length);
        else
            match_stored(keep_start(peer, header, header->total, payload, length));
        break;
    case FRAME_MORE:
        on_more(peer, payload, length);
        break;
    case FRAME_RTS:
        on_rts(peer, header, payload, length);
        break;
    case FRAME_CTS:
        sender_on_cts(peer, header, word, NULL);
        break;
    case FRAME_TICKET:
        on_ticket(peer, header, payload, length);
        break;
    case FRAME_FAILED:
        on_failed(peer, header, payload, length);
        break;
    case FRAME_DATA:
        on_data(peer, header, payload, length);
        break;
    case FRAME_PLACE:
    case FRAME_ADDRESS:
        sender_on_place(peer, header, word);
        break;
    case FRAME_PLACED:
        request_end_transfer(peer_request(peer, header->token, RECEIVE_AWAITING_DATA));
        break;
    case FRAME_CANCEL:
        unexpected_cancel(peer, header->token);
        break;
    case FRAME_CANCELLED:
        sender_on_cancelled(peer, header);
        break;
    case FRAME_PAUSE:
    case FRAME_RESUME:
        peer->has_paused_us = frame_kind_of(header) == FRAME_PAUSE;
        peer->eager_credit = 0;
        break;
    case FRAME_ACK_REQUEST:
        peer_send_control(peer, (union header){.label = FRAME_ACK}, 0, NULL);
        break;
    case FRAME_ACK:
        peer->unanswered_ack_requests -= peer->unanswered_ack_requests > 0;
        break;
    case FRAME_JOIN:
        channels_on_join(peer, header->token);
        break;
    case FRAME_ACTIVE_MESSAGE:
        am_on_frame(peer->link.peer, header, payload, length);
        break;
    default:
        die_of_frame("a frame of an unknown kind");
    }
}

void receiver_on_frame(int from, const struct frame_header *frame, const void *payload, size_t length)
{
    const union header *header = (const union header *)frame;
    if (likely(frame_kind_of(header) == FRAME_WHOLE))
        on_eager(NULL, from, header, (int64_t)length, payload, length);
    else
        receiver_on_peers_frame(peer_get(from), header, payload, length);
}

void receiver_on_frame_unless_lost(int from, const struct frame_header *frame, const void *payload, size_t length)
{
    if (!peer_get(from)->loss)
        receiver_on_frame(from, frame, payload, length);
}
