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

struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes)
{
    unsigned size = size_class(bytes);
    struct unexpected *unexpected;
    if (main_channel.spares[size]) {
        unexpected = CONTAINER_OF(main_channel.spares[size], struct unexpected, link);
        main_channel.spares[size] = unexpected->link.next;
        main_channel.spare_bytes -= class_bytes(size);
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
    list_append(&main_channel.unexpected_queue, &unexpected->link);

    if (unexpected->is_rts)
        return unexpected;
    main_channel.held_bytes += sizeof *unexpected + bytes;
    peer->held_bytes += sizeof *unexpected + bytes;
    if (unlikely(main_channel.held_bytes > (uint64_t)settings.unexpected_limit) && list_is_empty(&peer->paused) &&
        peer->held_bytes > allowance()) {
        list_append(&main_channel.paused_peers, &peer->paused);
        signal_peer(peer, FRAME_PAUSE);
    }
    return unexpected;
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

static void drop_spares(unsigned size)
{
    for (struct list *next; main_channel.spares[size]; main_channel.spares[size] = next) {
        next = main_channel.spares[size]->next;
        free(CONTAINER_OF(main_channel.spares[size], struct unexpected, link));
        main_channel.spare_bytes -= class_bytes(size);
    }
}

void unexpected_free(struct unexpected *unexpected)
{
    if (--unexpected->peer->unexpected_count == 0 && unlikely(peer_is_external(unexpected->peer->link.peer)))
        external_peer_review(unexpected->peer);
    size_t bytes = unexpected->is_rts ? 0 : (size_t)unexpected->rts.total;
    if (!unexpected->is_rts) {
        main_channel.held_bytes -= sizeof *unexpected + bytes;
        unexpected->peer->held_bytes -= sizeof *unexpected + bytes;
    }
    if (unlikely(!list_is_empty(&main_channel.paused_peers)))
        review_pauses(unexpected->peer);

    unsigned size = size_class(bytes);
    if (main_channel.spare_bytes + class_bytes(size) > SPARE_BYTES_LIMIT) {
        /* Sizes that the program has done with must not keep the room for ever. */
        if (++main_channel.eviction_turn % SIZE_CLASSES != size)
            drop_spares(main_channel.eviction_turn % SIZE_CLASSES);
        free(unexpected);
        return;
    }
    unexpected->link.next = main_channel.spares[size];
    main_channel.spares[size] = &unexpected->link;
    main_channel.spare_bytes += class_bytes(size);
}

/* Making a communicator sends nothing, so a message with an unknown context may be for a future one, and the freed ones
 * have to be remembered. The latest thousand or so are, in a cache. */
static uint64_t *set_of(uint64_t context)
{
    return messaging.freed_contexts[(context >> 32) % FREED_CONTEXT_SETS];
}

static void discard(struct unexpected *unexpected)
{
    matching_remove_unexpected(unexpected);
    if (unexpected->is_rts && !unexpected->peer->loss) {
        unexpected->indexed_shapes = 0;
        list_append(&main_channel.unreceivable_rendezvous, &unexpected->link);
        return;
    }
    /* A receive with no room also takes the parts that are still to come. */
    struct request *sink = request_create(NULL, NULL);
    receiver_prepare(sink, unexpected->envelope, NULL, datatype_byte, 0);
    sink->on_complete = request_free_when_over;
    receiver_take(sink, unexpected);
}

void unexpected_discard_context(uint64_t context)
{
    if (settings.check) /* MPI_Finalize lists them */
        return;
    uint64_t *set = set_of(context);
    memmove(set + 1, set, (FREED_CONTEXT_WAYS - 1) * sizeof *set);
    set[0] = context;
    for (uint64_t kind = 0; kind < CONTEXT_BITS; kind++)
        for (struct unexpected *unexpected;
             (unexpected = matching_find_unexpected(&(struct envelope){context | kind, ANY, ANY}));)
            discard(unexpected);
}

void unexpected_screen(struct unexpected *unexpected)
{
    uint64_t context = unexpected->envelope.context & ~(uint64_t)CONTEXT_BITS;
    const uint64_t *set = set_of(context);
    for (int way = 0; way < FREED_CONTEXT_WAYS && set[way]; way++)
        if (unlikely(set[way] == context)) {
            discard(unexpected);
            return;
        }
}

void unexpected_stop(void)
{
    LIST_FOR_EACH(link, &main_channel.unexpected_queue)
        free(CONTAINER_OF(link, struct unexpected, link));
    LIST_FOR_EACH(link, &main_channel.unreceivable_rendezvous)
        free(CONTAINER_OF(link, struct unexpected, link));
    for (unsigned size = 0; size < SIZE_CLASSES; size++)
        drop_spares(size);
}
