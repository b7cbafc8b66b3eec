/* The sending side. A send completes only when all of its bytes are in the transport, or the receiver has read them. */
#include "message/core/sender.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/settings.h"
#include "datatype/signature.h"
#include "message/core/loss.h"
#include "message/core/one_copy.h"
#include "message/core/origin.h"
#include "object/error.h"

enum {
    EAGER_CREDIT = 256 << 10, /* a few of the longest eager messages; a sender overshoots a pause by this much */
    /* The kernels would buffer many megabytes of small messages, which no pause could hold back. */
    BYTES_PER_ACK_REQUEST = 2 * EAGER_CREDIT, /* each costs two packets (row latency 8 KiB over TCP) */
    UNANSWERED_ACK_REQUESTS_LIMIT = 4,
    LEAST_LENT = 8192 /* a shorter payload is as quick to copy */
};

static bool is_worth_lending(const struct link *link, const struct datatype *type, int64_t bytes)
{
    return link->transport->lend && type->direct && bytes >= LEAST_LENT;
}

static bool is_too_far_ahead(const struct peer *peer)
{
    return peer->unanswered_ack_requests >= UNANSWERED_ACK_REQUESTS_LIMIT;
}

/* A queue in shared memory is short enough to need no acknowledgements. */
static void charge(struct peer *peer, int64_t bytes)
{
    peer->eager_credit -= ENVELOPE_CHARGE + bytes;
    if (link_shared_queue(&peer->link) || (peer->since_ack_request += ENVELOPE_CHARGE + bytes) < BYTES_PER_ACK_REQUEST)
        return;
    peer->since_ack_request = 0;
    peer->unanswered_ack_requests++;
    peer_send_control(peer, (union header){.label = FRAME_ACK_REQUEST}, 0, NULL);
    if (is_too_far_ahead(peer))
        peer->eager_credit = 0;
}

bool sender_try_whole(struct peer *peer, struct envelope envelope, uint32_t signature, const void *base,
                      const struct datatype *type, int64_t bytes)
{
    struct link *link = &peer->link;
    if (peer->eager_credit <= 0 || bytes > (int64_t)link->transport->frame_size(bytes) ||
        is_worth_lending(link, type, bytes) || datatype_is_twin(type))
        return false;
    void *payload = link->transport->reserve(link, (size_t)bytes);
    if (!payload)
        return false;
    datatype_pack(type, base, 0, payload, (size_t)bytes);
    union header header = {.envelope = envelope, .label = frame_label(FRAME_WHOLE, signature)};
    link->transport->commit(link, &header.frame, (size_t)bytes);
    charge(peer, bytes);
    return true;
}

static size_t next_part_size(const struct transfer *transfer)
{
    size_t frame_size = transfer->peer->link.transport->frame_size(transfer->total);
    return (size_t)min64(transfer->total - transfer->moved, (int64_t)frame_size);
}

/* `type` and `base` give the message's bytes up to `end`. */
static inline ALWAYS_INLINE bool emit_part_of(struct transfer *transfer, const union header *header, size_t length,
                                              const struct datatype *type, const void *base, int64_t end)
{
    struct link *link = &transfer->peer->link;
    int64_t left = end - transfer->moved;
    if (is_worth_lending(link, type, left)) {
        const void *rest = displace(base, type->true_lb + transfer->moved);
        length = link->transport->lend(link, &header->frame, rest, (size_t)left);
        transfer->moved += (int64_t)length;
        return length > 0;
    }
    void *payload = link->transport->reserve(link, length);
    if (!payload)
        return false;
    datatype_pack(type, base, transfer->moved, payload, length);
    link->transport->commit(link, &header->frame, length);
    transfer->moved += (int64_t)length;
    return true;
}

static NOINLINE bool emit_part_of_piece(struct transfer *transfer, const union header *header, size_t length)
{
    const struct device_piece *piece = transfer->piece;
    return emit_part_of(transfer, header, (size_t)min64((int64_t)length, piece_end(piece) - transfer->moved),
                        datatype_byte, displace(piece->bytes, -piece->offset), piece_end(piece));
}

static bool emit_part(struct transfer *transfer, const union header *header, size_t length)
{
    if (USES_GPU(transfer->piece))
        return emit_part_of_piece(transfer, header, length);
    return emit_part_of(transfer, header, length, transfer->type, transfer->base, transfer->total);
}

/* Returns whether all of the message has left. */
static inline ALWAYS_INLINE bool emit_eager(struct transfer *transfer)
{
    if (transfer->stage == SEND_QUEUED) {
        size_t length = next_part_size(transfer);
        enum frame_kind kind = (int64_t)length == transfer->total ? FRAME_WHOLE : FRAME_FIRST;
        if (unlikely(transfer->send_flags & SEND_TYPED))
            kind = FRAME_TYPED;
        union header first = {.envelope = transfer->envelope,
                              .label = frame_label(kind, transfer->signature),
                              .total = (uint32_t)transfer->total};
        if (is_too_far_ahead(transfer->peer) || !emit_part(transfer, &first, length))
            return false;
        transfer->stage = SEND_EAGER;
        charge(transfer->peer, transfer->total);
    }
    while (transfer->moved < transfer->total)
        if (!emit_part(transfer, &(union header){.label = FRAME_MORE}, next_part_size(transfer)))
            return false;
    return !transfer->peer->link.is_borrowing;
}

/* Memory that cannot be registered is streamed instead. */
static void register_memory(struct transfer *transfer, const void *bytes, struct remote_place *place)
{
    const struct transport *transport = transfer->peer->link.transport;
    if (!transport->register_memory || transfer->total <= EAGER_LIMIT)
        return;
    transfer->registration = transport->register_memory(bytes, (size_t)transfer->total, false, place);
    transfer->send_flags |= transfer->registration ? SEND_REGISTERED : 0;
}

/* It takes the message's place, so that the receive fails rather than waits. The send is then over. */
static COLD bool emit_failure(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    struct link *link = &transfer->peer->link;
    struct rts rts = {.total = transfer->total};
    size_t length = strlen(request->explanation);
    char *payload = link->transport->reserve(link, sizeof rts + length);
    if (!payload)
        return false;
    memcpy(payload, &rts, sizeof rts);
    memcpy(payload + sizeof rts, request->explanation, length);
    union header header = {.envelope = transfer->envelope, .label = frame_label(FRAME_RTS, transfer->signature)};
    link->transport->commit(link, &header.frame, sizeof rts + length);
    transfer->stage = SEND_EAGER;
    return true;
}

static bool emit_rts(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    struct link *link = &transfer->peer->link;
    if (USES_GPU(transfer->send_flags & SEND_FAILED))
        return emit_failure(request);
    void *payload = link->transport->reserve(link, sizeof(struct rts));
    if (!payload)
        return false;
    struct rts rts = {.total = transfer->total, .token = request->object.handle};
    rts.is_device_run = !transfer->type->direct && transfer->type->dense;
    const void *bytes = displace(transfer->base, transfer->type->true_lb);
    if (transfer->type->direct && !link_shared_queue(link)) {
        register_memory(transfer, bytes, &rts.place);
    } else if (transfer->type->direct && !(transfer->send_flags & SEND_ATTENDED)) {
        rts.place.address = (uintptr_t)bytes;
        transfer->send_flags |= SEND_READABLE;
        main_channel.readable_rendezvous++;
        shared_memory_set_attending(false);
    }
    if (transfer->type->direct && link_shared_queue(link))
        rts.place.key = one_copy_offer(transfer->peer, bytes, transfer->total);
    memcpy(payload, &rts, sizeof rts);
    union header header = {.envelope = transfer->envelope, .label = frame_label(FRAME_RTS, transfer->signature)};
    link->transport->commit(link, &header.frame, sizeof rts);
    transfer->stage = SEND_AWAITING_CTS;
    return true;
}

static NOINLINE bool emit_eager_from_device(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    bool has_left = pipeline_pack_eager(request) ? emit_eager(transfer) : emit_failure(request);
    if (has_left)
        pipeline_drop_piece(transfer);
    return has_left;
}

/* Returns whether the send has had its turn in the order of envelopes. One that has been copied from GPU memory stays
 * eager if a pause comes. */
static bool emit(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    bool waits_for_receive =
        transfer->total > EAGER_LIMIT || transfer->send_flags & SEND_SYNCHRONOUSLY || transfer->peer->has_paused_us;
    if (transfer->stage == SEND_QUEUED && waits_for_receive && !USES_GPU(transfer->piece))
        return emit_rts(request);
    return datatype_is_twin(transfer->type) ? emit_eager_from_device(request) : emit_eager(transfer);
}

/* Checking mode gives no credit, which keeps every send off the fast paths at no cost to them. */
void sender_renew_eager_credit(struct peer *peer)
{
    if (!peer->has_paused_us && !peer_has_backlog(peer) && !peer->loss && !is_too_far_ahead(peer) && !settings.check &&
        !transports.is_suspended)
        peer->eager_credit = EAGER_CREDIT;
}

/* Unread input may hold a FRAME_PAUSE. The send then waits for progress, which reads before it sends. That would break
 * up the batches on a socket, where the acknowledgements limit how far a sender gets anyway (row bandwidth 64 KiB). */
static bool must_read_first(const struct peer *peer)
{
    return link_shared_queue(&peer->link) ? transports_have_input()
                                          : peer->unanswered_ack_requests >= UNANSWERED_ACK_REQUESTS_LIMIT / 2;
}

void sender_declare_type(struct request *request, const struct datatype *type)
{
    request->transfer.signature = signature_of_data(type, request->transfer.capacity);
    request->transfer.send_flags |= SEND_TYPED;
    request->transfer.site = call_current_site();
}

void sender_set_failed(struct request *request, int error)
{
    request_fail(request, error, "%s", error_explanation());
    request->transfer.send_flags |= SEND_SYNCHRONOUSLY | SEND_FAILED;
}

static NOINLINE bool may_leave_without_credit(struct transfer *transfer)
{
    const struct peer *peer = transfer->peer;
    transfer->send_flags &= (uint8_t)~SEND_ANNOUNCED;
    return (peer->has_paused_us || settings.check) && !peer_has_backlog(peer) &&
           (!CHECKS_FULLY || origin_announce(transfer));
}

void sender_start(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    struct peer *peer = transfer->peer;
    transfer->stage = SEND_QUEUED;
    transfer->moved = 0;
    transfer->total = transfer->capacity;
    if (unlikely(peer->loss)) {
        loss_fail(request, peer->loss);
        return;
    }

    if (peer->eager_credit <= 0 && !must_read_first(peer))
        sender_renew_eager_credit(peer);
    bool is_next = peer->eager_credit > 0 || may_leave_without_credit(transfer);
    if (!is_next || !emit(request))
        peer_enqueue(peer, &peer->sends, &transfer->link);
    else if (transfer->stage == SEND_EAGER)
        request_end_transfer(request);
}

static struct request *first_of(struct list *queue)
{
    return CONTAINER_OF(queue->next, struct request, transfer.link);
}

static bool flush_send(struct peer *peer)
{
    struct request *request = first_of(&peer->sends);
    int64_t moved = request->transfer.moved;
    if (CHECKS_FULLY && !origin_announce(&request->transfer))
        return false;
    if (!emit(request))
        return request->transfer.moved != moved;
    list_remove(&request->transfer.link);
    sender_renew_eager_credit(peer);
    if (request->transfer.stage == SEND_EAGER)
        request_end_transfer(request);
    return true;
}

bool sender_finish_eager(struct peer *peer)
{
    while (!list_is_empty(&peer->sends) && first_of(&peer->sends)->transfer.stage == SEND_EAGER)
        if (!flush_send(peer))
            return false;
    return true;
}

/* One frame for each turn of progress, so that an exchange reuses each buffer while it is in the cache. */
static bool flush_stream(struct peer *peer)
{
    struct request *request = first_of(&peer->streams);
    struct transfer *transfer = &request->transfer;
    enum supply supply = datatype_is_twin(transfer->type) ? pipeline_supply(request) : SUPPLY_READY;
    if (supply != SUPPLY_READY)
        return supply == SUPPLY_BROKEN_OFF;
    union header header = {.token = transfer->remote_token, .label = FRAME_DATA};
    bool moved = transfer->moved < transfer->total && emit_part(transfer, &header, next_part_size(transfer));
    if (transfer->moved < transfer->total || peer->link.is_borrowing)
        return moved;
    pipeline_drop_piece(transfer);
    list_remove(&transfer->link);
    request_end_transfer(request);
    return true;
}

bool sender_flush(void)
{
    bool moved = false;
    LIST_FOR_EACH(link, &main_channel.busy_peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, busy);
        if (!list_is_empty(&peer->controls))
            moved |= peer_flush_controls(peer);
        else if (!list_is_empty(&peer->sends))
            moved |= flush_send(peer);
        else if (!list_is_empty(&peer->streams))
            moved |= flush_stream(peer);
        if (USES_GPU(peer->pipeline))
            moved |= pipeline_poll(peer);
        if (!peer_is_sending(peer))
            list_leave(link);
    }
    return moved;
}

bool sender_watch_room(void)
{
    if (sender_flush())
        return false;
    int64_t copying_since = INT64_MAX;
    LIST_FOR_EACH(link, &main_channel.busy_peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, busy);
        if (peer_needs_room(peer) && !is_too_far_ahead(peer) && !peer->link.transport->watch_room(&peer->link))
            return false;
        if (USES_GPU(peer->pipeline))
            copying_since = min64(copying_since, pipeline_awaited_since(peer));
    }
    if (copying_since != INT64_MAX)
        pipeline_wake_for(copying_since);
    return true;
}

void sender_cancel(struct request *request)
{
    struct transfer *transfer = &request->transfer;
    if (transfer->stage == SEND_AWAITING_CTS) {
        peer_send_control(transfer->peer, (union header){.token = request->object.handle, .label = FRAME_CANCEL}, 0,
                          NULL);
    } else if (transfer->stage == SEND_QUEUED) {
        list_remove(&transfer->link);
        pipeline_drop_piece(transfer);
        request->cancelled = !request->error;
        request_end_transfer(request);
    }
}

/* If it cannot, the CTS that follows has the bytes streamed. */
static void write_by_kernel(struct transfer *transfer, uint64_t address, int64_t bytes)
{
    int member = transports_shm_member(transfer->peer->link.peer);
    if (member >= 0 && transfer->type->direct &&
        shared_memory_kernel_copy(member, displace(transfer->base, transfer->type->true_lb), address, (size_t)bytes,
                                  true))
        transfer->moved = bytes;
}

void sender_on_place(struct peer *peer, const union header *header, uint64_t key)
{
    struct transfer *transfer = &peer_request(peer, header->token, SEND_AWAITING_CTS)->transfer;
    if (header->bytes < 0 || header->bytes > transfer->total)
        die_of_frame("a request for more of a message than there is");
    if (frame_kind_of(header) == FRAME_ADDRESS) {
        write_by_kernel(transfer, key, header->bytes);
        return;
    }
    void *place = datatype_is_twin(transfer->type) ? NULL : one_copy_accept(peer, key, header->bytes);
    if (!place)
        return;
    int64_t began = clock_nanoseconds();
    datatype_pack(transfer->type, transfer->base, 0, place, (size_t)header->bytes);
    transfer->moved = header->bytes;
    one_copy_record(peer, header->bytes, began);
}

void sender_on_cts(struct peer *peer, const union header *header, uint64_t send_token, const struct gpu_ticket *ticket)
{
    struct request *request = peer_request(peer, send_token, SEND_AWAITING_CTS);
    struct transfer *transfer = &request->transfer;
    if (header->bytes < 0 || header->bytes > transfer->total)
        die_of_frame("a request for more of a message than there is");
    sender_deregister(transfer);
    if (header->bytes == 0) {
        request_end_transfer(request);
        return;
    }
    if (transfer->moved) {
        transfer->stage = TRANSFER_IDLE;
        peer_send_control(peer, (union header){.token = header->token, .label = FRAME_PLACED}, 0, request);
        return;
    }
    transfer->stage = SEND_STREAMING;
    transfer->total = header->bytes;
    transfer->remote_token = header->token;
    if (!datatype_is_twin(transfer->type) || !pipeline_put(request, ticket))
        peer_enqueue(peer, &peer->streams, &transfer->link);
}

void sender_on_cancelled(struct peer *peer, const union header *header)
{
    struct request *request = peer_request(peer, header->token, SEND_AWAITING_CTS);
    sender_deregister(&request->transfer);
    request->cancelled = !request->error;
    request_end_transfer(request);
}
