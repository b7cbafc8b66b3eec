/* Storing unexpected messages. A sender may go on sending eagerly until it is paused, and looks for that whenever its
 * credit runs out, so the limit can be passed by one EAGER_CREDIT and one allowance for each sender. */
#include "message/core/matching.h"

#include "base/activity.h"
#include "base/memory.h"
#include "base/settings.h"
#include "message/core/external_peers.h"
#include "message/core/receiver.h"

/* Freed buffers are kept by size, since malloc would hand the large ones back to the kernel each time. Sizes go up in
 * steps of a quarter, from SMALLEST to EAGER_LIMIT. */
enum { SMALLEST = 64, SPARE_BYTES_LIMIT = 4 << 20 };

static unsigned size_class(size_t bytes)
{
    if (bytes <= SMALLEST)
        return 0;
    unsigned below = (unsigned)bytes - 1, shift = 29 - (unsigned)__builtin_clz(below);
    return 4 * (shift - 4) + (below >> shift) - 3;
}

static size_t class_bytes(unsigned size)
{
    return sizeof(struct unexpected) + ((size_t)(4 + size % 4) << (4 + size / 4));
}

/* What a sender may have waiting here however much the others have, so that their backlog does not slow it. */
static size_t allowance(void)
{
    return (size_t)min64(2 * EAGER_LIMIT, settings.unexpected_limit / 4);
}

/* A rank of this job whose connection is over has ended, and dialing it would have it taken for lost. */
static void signal_peer(struct peer *peer, enum frame_kind kind)
{
    activity_announce(kind == FRAME_PAUSE ? SENDER_PAUSED : SENDER_RESUMED, peer->link.peer);
    if (!peer_is_external(peer->link.peer) && !link_is_connected(&peer->link))
        return;
    peer_send_control(peer, (union header){.label = kind}, 0, NULL);
}

/* `account` is the channel whose spares and count it uses. */
static inline ALWAYS_INLINE struct unexpected *store(struct message_channel *account, struct peer *peer,
                                                     const union header *header, size_t bytes)
{
    unsigned size = size_class(bytes);
    struct unexpected *unexpected;
    if (account->spares[size]) {
        unexpected = CONTAINER_OF(account->spares[size], struct unexpected, link);
        account->spares[size] = unexpected->link.next;
        account->spare_bytes -= class_bytes(size);
    } else {
        unexpected = allocate(1, class_bytes(size));
    }
    unexpected->envelope = header->envelope;
    unexpected->peer = peer;
    peer->unexpected_count++;
    unexpected->rts.total = (int64_t)bytes;
    unexpected->signature = frame_signature(header);
    unexpected->arrived = 0;
    unexpected->is_rts = frame_kind_of(header) == FRAME_RTS;
    unexpected->indexed_shapes = 0;
    list_append(&channel_of(&header->envelope)->unexpected_queue, &unexpected->link);

    if (unexpected->is_rts)
        return unexpected;
    account->held_bytes += sizeof *unexpected + bytes;
    peer->held_bytes += sizeof *unexpected + bytes;
    return unexpected;
}

static inline bool is_due_for_pause(const struct peer *peer)
{
    return unlikely(main_channel.held_bytes > (uint64_t)settings.unexpected_limit) && list_is_empty(&peer->paused) &&
           peer->held_bytes > allowance();
}

struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes)
{
    struct unexpected *unexpected = store(&main_channel, peer, header, bytes);
    if (is_due_for_pause(peer) && !unexpected->is_rts) {
        list_append(&main_channel.paused_peers, &peer->paused);
        signal_peer(peer, FRAME_PAUSE);
    }
    return unexpected;
}

/* A sender that is paused joins no channel, so the main channel's peer stands for all of them. */
COLD void unexpected_renew_pause(struct peer *peer)
{
    struct peer *heir = peer_get(peer->link.peer);
    if (!is_due_for_pause(peer) || !list_is_empty(&heir->paused))
        return;
    peer_jump_queue(heir, (union header){.label = FRAME_PAUSE}, &(uint64_t){0}, sizeof(uint64_t));
    list_append(&main_channel.paused_peers, &heir->paused);
}

static void resume_peer(struct peer *peer)
{
    list_leave(&peer->paused);
    signal_peer(peer, FRAME_RESUME);
}

/* After a message from `peer` has been freed. */
static NOINLINE void review_pauses(struct peer *peer)
{
    if (main_channel.held_bytes <= (uint64_t)settings.unexpected_limit / 8 * 7) {
        LIST_FOR_EACH(link, &main_channel.paused_peers)
            resume_peer(CONTAINER_OF(link, struct peer, paused));
    } else if (!list_is_empty(&peer->paused) && peer->held_bytes < allowance() / 2) {
        resume_peer(peer);
    }
}

static void drop_spares(struct message_channel *account, unsigned size)
{
    for (struct list *next; account->spares[size]; account->spares[size] = next) {
        next = account->spares[size]->next;
        free(CONTAINER_OF(account->spares[size], struct unexpected, link));
        account->spare_bytes -= class_bytes(size);
    }
}

static inline ALWAYS_INLINE void release(struct message_channel *account, struct unexpected *unexpected)
{
    size_t bytes = unexpected->is_rts ? 0 : (size_t)unexpected->rts.total;
    unexpected->peer->unexpected_count--;
    if (!unexpected->is_rts) {
        account->held_bytes -= sizeof *unexpected + bytes;
        unexpected->peer->held_bytes -= sizeof *unexpected + bytes;
    }
    unsigned size = size_class(bytes);
    if (account->spare_bytes + class_bytes(size) > SPARE_BYTES_LIMIT) {
        /* Sizes that the program has done with must not keep the room for ever. */
        if (++account->eviction_turn % SIZE_CLASSES != size)
            drop_spares(account, account->eviction_turn % SIZE_CLASSES);
        free(unexpected);
        return;
    }
    unexpected->link.next = account->spares[size];
    account->spares[size] = &unexpected->link;
    account->spare_bytes += class_bytes(size);
}

void unexpected_free(struct unexpected *unexpected)
{
    struct peer *peer = unexpected->peer;
    release(&main_channel, unexpected);
    if (peer->unexpected_count == 0 && unlikely(peer_is_external(peer->link.peer)))
        external_peer_review(peer);
    if (unlikely(!list_is_empty(&main_channel.paused_peers)))
        review_pauses(peer);
}

/* Making a communicator sends nothing, so a message with an unknown context may be for a future one, and the freed ones
 * have to be remembered. The latest thousand or so are, in a cache. */
static uint64_t *set_of(uint64_t context)
{
    return messaging.freed_contexts[(context >> 32) % FREED_CONTEXT_SETS];
}

/* A receive with no room also takes the parts that are still to come. */
void unexpected_sink(struct unexpected *unexpected)
{
    struct request *sink = request_create(NULL, NULL);
    receiver_prepare(sink, unexpected->envelope, NULL, datatype_byte, 0);
    sink->on_complete = request_free_when_over;
    receiver_take(sink, unexpected);
}

static void discard(struct unexpected *unexpected)
{
    matching_remove_unexpected(unexpected);
    if (unexpected->is_rts && !unexpected->peer->loss) {
        unexpected->indexed_shapes = 0;
        list_append(&main_channel.unreceivable_rendezvous, &unexpected->link);
        return;
    }
    unexpected_sink(unexpected);
}

void unexpected_discard_context(uint64_t context)
{
    if (settings.check) /* MPI_Finalize lists them */
        return;
    uint64_t *set = set_of(context);
    if (set[0] != context)
        memmove(set + 1, set, (FREED_CONTEXT_WAYS - 1) * sizeof *set);
    set[0] = context;
    for (uint64_t kind = 0; kind < CONTEXT_BITS; kind++)
        for (struct unexpected *unexpected;
             (unexpected = matching_find_unexpected(&(struct envelope){context | kind, ANY, ANY}));)
            discard(unexpected);
}

static inline bool is_unreceivable(const struct envelope *envelope)
{
    uint64_t context = envelope->context & ~(uint64_t)CONTEXT_BITS;
    const uint64_t *set = set_of(context);
    for (int way = 0; way < FREED_CONTEXT_WAYS && set[way]; way++)
        if (unlikely(set[way] == context))
            return true;
    return false;
}

bool unexpected_context_was_freed(uint64_t context)
{
    return is_unreceivable(&(struct envelope){.context = context});
}

void unexpected_screen(struct unexpected *unexpected)
{
    if (is_unreceivable(&unexpected->envelope))
        discard(unexpected);
}

/* A lent channel counts the bytes that it has gained since, and may have its share of what was left of the limit. */
bool unexpected_keep_in_channel(struct peer *peer, const union header *header, const void *payload, size_t length)
{
    int64_t share = (settings.unexpected_limit - (int64_t)main_channel.held_bytes) / CHANNELS;
    if ((ptrdiff_t)(peer->channel->held_bytes + length) >= share || is_unreceivable(&header->envelope))
        return false;
    struct unexpected *unexpected = store(peer->channel, peer, header, length);
    memcpy(unexpected->data, payload, length);
    unexpected->arrived = (uint32_t)length;
    return true;
}

bool unexpected_is_channels_own(const struct unexpected *unexpected)
{
    return unexpected->peer->channel != &main_channel && !unexpected->is_rts &&
           unexpected->arrived == unexpected->rts.total && list_is_empty(&main_channel.paused_peers);
}

void unexpected_drop_in_channel(struct unexpected *unexpected)
{
    matching_remove_unexpected(unexpected);
    release(unexpected->peer->channel, unexpected);
}

static bool withdraw_rts(struct list *link, struct peer *peer, uint64_t token)
{
    struct unexpected *unexpected = CONTAINER_OF(link, struct unexpected, link);
    if (!unexpected->is_rts || unexpected->rts.token != token || rts_sender(&unexpected->rts, unexpected->peer) != peer)
        return false;
    matching_remove_unexpected(unexpected);
    unexpected_free(unexpected);
    peer_send_control(peer, (union header){.token = token, .label = FRAME_CANCELLED}, 0, NULL);
    return true;
}

/* Programs cancel their oldest sends or their newest, so the search goes from both ends. */
static bool cancel_among(struct list *list, struct peer *peer, uint64_t token)
{
    for (struct list *old = list->next, *new = list->previous; old != list; old = old->next, new = new->previous)
        if (withdraw_rts(old, peer, token) || withdraw_rts(new, peer, token))
            return true;
    return false;
}

/* An RTS in the main queue may have been for any channel. */
void unexpected_cancel(struct peer *peer, uint64_t token)
{
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next)
        if (cancel_among(&channel->unexpected_queue, peer, token))
            return;
    cancel_among(&main_channel.unreceivable_rendezvous, peer, token);
}

void unexpected_stop(void)
{
    LIST_FOR_EACH(link, &main_channel.unreceivable_rendezvous)
        free(CONTAINER_OF(link, struct unexpected, link));
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        LIST_FOR_EACH(link, &channel->unexpected_queue)
            free(CONTAINER_OF(link, struct unexpected, link));
        for (unsigned size = 0; size < SIZE_CLASSES; size++)
            drop_spares(channel, size);
    }
}
