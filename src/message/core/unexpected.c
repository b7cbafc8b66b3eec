/* Early messages. A sender may go on sending eagerly until it is paused, and looks for that whenever its allowance runs
 * out, so the limit can be passed by one allowance for each sender. */
#include "message/core/unexpected.h"

#include "base/activity.h"
#include "base/memory.h"
#include "base/settings.h"
#include "message/core/external_peers.h"
#include "message/core/unreceivable.h"

/* Freed arrivals are kept by size, since malloc would hand the large ones back to the kernel each time. Sizes go up in
 * steps of a quarter, from SMALLEST to EAGER_LIMIT. */
enum { SMALLEST = 64, SIZE_CLASSES = 41, SPARE_BYTES_LIMIT = 4 << 20 };

static struct list *spares[SIZE_CLASSES];
static size_t spare_bytes, held_bytes;
static struct list paused_peers = LIST_EMPTY(paused_peers);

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
    if (spares[size]) {
        unexpected = CONTAINER_OF(spares[size], struct unexpected, link);
        spares[size] = unexpected->link.next;
        spare_bytes -= class_bytes(size);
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
    list_append(&unexpected_queue, &unexpected->link);

    if (unexpected->is_rts)
        return unexpected;
    held_bytes += sizeof *unexpected + bytes;
    if (unlikely(held_bytes > (uint64_t)settings.unexpected_limit) && list_is_empty(&peer->paused)) {
        list_append(&paused_peers, &peer->paused);
        signal_peer(peer, FRAME_PAUSE);
    }
    return unexpected;
}

static void resume_peers(void)
{
    LIST_FOR_EACH(link, &paused_peers) {
        list_init(link);
        signal_peer(CONTAINER_OF(link, struct peer, paused), FRAME_RESUME);
    }
    list_init(&paused_peers);
}

static void drop_spares(unsigned size)
{
    for (struct list *next; spares[size]; spares[size] = next) {
        next = spares[size]->next;
        free(CONTAINER_OF(spares[size], struct unexpected, link));
        spare_bytes -= class_bytes(size);
    }
}

void unexpected_free(struct unexpected *unexpected)
{
    if (--unexpected->peer->unexpected_count == 0 && unlikely(peer_is_external(unexpected->peer->link.peer)))
        external_peer_review(unexpected->peer);
    size_t bytes = unexpected->is_rts ? 0 : (size_t)unexpected->rts.total;
    if (!unexpected->is_rts)
        held_bytes -= sizeof *unexpected + bytes;
    if (unlikely(!list_is_empty(&paused_peers)) && held_bytes <= (uint64_t)settings.unexpected_limit / 8 * 7)
        resume_peers();

    unsigned size = size_class(bytes);
    if (spare_bytes + class_bytes(size) > SPARE_BYTES_LIMIT) {
        static unsigned turn; /* Sizes that the program has done with must not keep the room for ever. */
        if (++turn % SIZE_CLASSES != size)
            drop_spares(turn % SIZE_CLASSES);
        free(unexpected);
        return;
    }
    unexpected->link.next = spares[size];
    spares[size] = &unexpected->link;
    spare_bytes += class_bytes(size);
}

uint64_t unexpected_held_bytes(void)
{
    return held_bytes;
}

void unexpected_stop(void)
{
    LIST_FOR_EACH(link, &unexpected_queue)
        free(CONTAINER_OF(link, struct unexpected, link));
    LIST_FOR_EACH(link, &unreceivable_rendezvous)
        free(CONTAINER_OF(link, struct unexpected, link));
    for (unsigned size = 0; size < SIZE_CLASSES; size++)
        drop_spares(size);
}
