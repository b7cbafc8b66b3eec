/* The shared-memory transport: one inbound queue for each member of a segment, and a pool of cells for payloads that
 * do not fit a slot. Zeroed memory is a valid segment, so members start in any order.
 *
 * A position in a queue counts slots in its high 48 bits and cells, twice, in its low 16. Senders advance `ticket` with
 * one compare-and-swap, the owner advances `freed`, and their difference is what the queue holds. Bit 0 of each word
 * asks whoever next changes it for a wake-up. tests/model/ checks that none is lost.
 *
 * A sender trusts its last look at `freed` until the queue seems full, however long ago that was. With only 32 bits,
 * the count of slots could come round to the same value within minutes. */
#pragma once

#include "base/activity.h"
#include "transport/core/doorbell.h"
#include "transport/core/link.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    SHM_SLOTS = 256,
    SHM_PREFETCH_DISTANCE = 3, /* in slots (row message rate 8 B) */
    SHM_SLOT_PAYLOAD = 96,
    SHM_CELL_PAYLOAD = 16384,
    SHM_CELL_STRIDE = SHM_CELL_PAYLOAD + CACHE_LINE, /* so that cells start in different cache sets */
    SHM_CELLS_PER_QUEUE = 64,
    SHM_CELL_CACHE = 32,
    SHM_CPUS = 1024,               /* further ones share entries, which only makes their ranks yield */
    SHM_AREA_BYTES = 8 * 260 << 10 /* what each member of the host's segment has for collectives */
};

enum { SHM_WAKE_BIT = 1, SHM_ONE_CELL = 2, SHM_SLOT_SHIFT = 16 };
#define SHM_ONE_SLOT ((uint64_t)1 << SHM_SLOT_SHIFT)

struct shm_slot {
    alignas(CACHE_LINE) _Atomic uint32_t stamp; /* the low half of its claim's mark, once it is filled */
    uint16_t sender, length;
    struct frame_header header;
    union {
        char payload[SHM_SLOT_PAYLOAD];
        uint32_t cell;
    };
};

struct shm_queue {
    alignas(CACHE_LINE) _Atomic uint64_t ticket;              /* first, which saves a send a register */
    struct shm_slot slots[SHM_SLOTS + SHM_PREFETCH_DISTANCE]; /* the last ones only ever catch a prefetch */
    alignas(CACHE_LINE) _Atomic uint64_t freed;
    alignas(CACHE_LINE) atomic_bool owner_attends; /* it stays in MPI until all that others could read is sent */
    atomic_bool is_among_sleepers;                 /* only while it is counted there */
    alignas(CACHE_LINE) struct doorbell_name doorbell;
    alignas(8) atomic_bool has_left; /* the owner has said goodbye to a pair, or has closed its last session */
    atomic_bool is_dead;             /* in the host's segment: set by each member that hears of it */
    int32_t pid;
    uint64_t nonce, nonce_address; /* to prove that `pid` means the owner in the reader's namespace too */
    _Atomic uint64_t rings;
    _Atomic uint64_t rings_slept_on; /* one more than `rings` was, while the owner has reported a sleep; or 0 */
    struct shm_heap {
        int64_t file; /* a descriptor of the owner's */
        uint64_t device, inode, bytes;
    } heap;
};

/* What one sender tells one queue's owner, in lines that only that sender writes. */
struct shm_lane {
    _Atomic uint64_t mark; /* of the position that it last tried to claim, or 0; see mend.c */
};

/* What the members agree on for MPI_Wtime. */
struct shm_clock {
    _Atomic int64_t origin;
    atomic_bool origins_differ;
};

struct shm_commons {
    alignas(CACHE_LINE) _Atomic uint64_t spare_cells;
    _Atomic uint32_t cells_used;
    struct shm_clock clock;
    alignas(CACHE_LINE) _Atomic uint32_t sleepers;
    alignas(CACHE_LINE) _Atomic uint16_t last_waiters[SHM_CPUS]; /* on each CPU: a member plus one */
};

/* One member's view of a segment. */
struct shm_segment {
    struct shm_queue *own;
    struct shm_slot *slots; /* those of `own` */
    uint64_t position, published;
    char *cells;
    int *peers; /* each member's number in the peer table */
    int members, own_member;
    struct shm_commons *commons;
    struct shm_queue *queues;
    _Atomic uint32_t *room_waiters; /* a bitmap of members for each queue */
    struct shm_lane *lanes;
    char *areas;
    size_t bytes;
    uint64_t reserved_position; /* these two: between a reserve and its commit */
    uint32_t reserved_cell;
    uint64_t nonce; /* in private memory, where a peer's kernel copy looks for it */
    int socket;     /* of a pair: a byte on it replaces the doorbell; -1 for the host */
    bool is_channel;
    uint32_t cached_cell_count,
        cached_cells[SHM_CELL_CACHE]; /* the cells that this member holds, the last one read on top */

    atomic_uint deaths; /* of the host's segment: those that this member has heard of */
    atomic_uint deaths_mended;
    unsigned deaths_seen;
    uint64_t mend_until; /* the dead of `deaths_seen` have no claim from here on */
};

extern HIDDEN struct shm_segment shm_host;

void shm_start(void);
void shm_stop(void);

/* For a segment whose `members` and `socket` are set: its size, and making it ready once it is mapped. */
uint64_t shm_segment_bytes(struct shm_segment *segment);
void shm_segment_attach(struct shm_segment *segment, void *memory, int own_member);

extern HIDDEN const struct transport shm_transport;

void shm_link_open(struct link *link, struct shm_segment *segment, int member);

struct shm_lane *shm_lane(const struct shm_segment *segment, int sender, int owner);

/* For a member of the host's segment that can write nothing more. The caller rings this process's doorbell. */
void shm_note_death(int member) COLD;

/* While this holds, whoever polls the segment must also call shm_mend, which skips the slots that the dead have claimed
 * and says whether there were any. Any thread may ask. */
static inline bool shm_needs_mending(const struct shm_segment *segment)
{
    return unlikely(atomic_load_explicit(&segment->deaths_mended, memory_order_relaxed) !=
                    atomic_load_explicit(&shm_host.deaths, memory_order_relaxed));
}

bool shm_mend(struct shm_segment *segment) COLD;

bool shm_kernel_copy(int member, void *own, uint64_t address, size_t bytes, bool writes);

/* Has the next sender ring the doorbell. Returns false if the queue holds something, or is about to. */
bool shm_request_ring(struct shm_segment *segment);

/* The same, and has members that write to their areas for collectives ring it too. */
bool shm_announce_sleep(struct shm_segment *segment);
void shm_end_sleep(struct shm_segment *segment);

/* Whoever has changed shared memory that a member may be waiting on calls this, after a sequentially consistent fence.
 */
void shm_wake(struct shm_segment *segment, int member);

/* Ends the sleep of another thread of this process. */
static inline void shm_wake_self(void)
{
    shm_wake(&shm_host, shm_host.own_member);
}

/* A position in a form that is never 0, and does not depend on the wake bit. */
static inline uint64_t shm_mark(uint64_t position)
{
    return position | SHM_WAKE_BIT;
}

static inline bool shm_stamp_is_for(uint32_t stamp, uint32_t slot_number)
{
    return stamp && stamp >> SHM_SLOT_SHIFT == (uint16_t)slot_number;
}

/* One slot stays unused, because a carry out of the count of cells skips one. The limits are even, so the mark's low
 * bit changes nothing. */
static inline bool shm_has_room(uint64_t mark, uint64_t freed, uint64_t claim)
{
    uint64_t held = mark - freed;
    return held < (SHM_SLOTS - 1) * SHM_ONE_SLOT &&
           (claim == SHM_ONE_SLOT || (uint16_t)held < SHM_CELLS_PER_QUEUE * SHM_ONE_CELL);
}

/* Claims a slot, or a slot and a cell, if the link's last look at the queue showed room. */
static inline bool shm_claim(struct shm_link *link, uint64_t claim, uint64_t *claimed)
{
    struct shm_queue *queue = link->queue;
    uint64_t ticket = atomic_load_explicit(&queue->ticket, memory_order_relaxed);
    for (;;) {
        if (unlikely(!shm_has_room(shm_mark(ticket), link->freed, claim)))
            return false;
        atomic_store_explicit(&link->lane->mark, shm_mark(ticket), memory_order_release);
        /* Releases the mark to shm_mend. Acquires the name of the doorbell, which the owner wrote before it set the
         * wake bit. */
        uint64_t found = ticket;
        if (likely(atomic_compare_exchange_weak_explicit(&queue->ticket, &found, shm_mark(ticket) - 1 + claim,
                                                         memory_order_acq_rel, memory_order_relaxed)))
            break;
        atomic_store_explicit(&link->lane->mark, 0, memory_order_release); /* there may be no room for another try */
        ticket = found;
    }
    *claimed = ticket;
    return true;
}

static inline struct shm_slot *shm_slot_at(struct shm_queue *queue, uint64_t position)
{
    return queue->slots + (position >> SHM_SLOT_SHIFT) % SHM_SLOTS;
}

void shm_ring(struct shm_segment *segment, int member);

static inline void shm_publish(const struct shm_link *link, struct shm_slot *slot, uint64_t claimed, size_t length)
{
    slot->sender = link->own_member;
    slot->length = (uint16_t)length;
    /* Both stores write the mark, and pair with shm_peek. Apart, they take an instruction less. */
    if (unlikely(claimed & SHM_WAKE_BIT)) {
        atomic_store_explicit(&slot->stamp, (uint32_t)claimed, memory_order_release);
        shm_ring(link->segment, link->member);
        return;
    }
    atomic_store_explicit(&slot->stamp, (uint32_t)claimed + 1, memory_order_release);
    /* The next claim waits for this store, so each slot's line should be here beforehand. */
    prefetch_for_writing(slot + SHM_PREFETCH_DISTANCE);
}

/* Publishes what the transport's `reserve` has returned. */
static inline void shm_commit_uncounted(const struct shm_link *link, const struct frame_header *header, size_t length)
{
    struct shm_slot *slot = shm_slot_at(link->queue, link->segment->reserved_position);
    slot->header = *header;
    if (length > SHM_SLOT_PAYLOAD)
        slot->cell = link->segment->reserved_cell;
    shm_publish(link, slot, link->segment->reserved_position, length);
}

/* The next frame in this member's queue, or null. */
static inline const struct shm_slot *shm_peek(const struct shm_segment *segment)
{
    const struct shm_slot *slot = segment->slots + (segment->position >> SHM_SLOT_SHIFT) % SHM_SLOTS;
    uint32_t filled = (uint32_t)segment->position + 1; /* its mark */
    return atomic_load_explicit(&slot->stamp, memory_order_acquire) == filled ? not_null(slot) : NULL;
}

static inline char *shm_cell(const struct shm_segment *segment, uint32_t cell)
{
    return segment->cells + (size_t)cell * SHM_CELL_STRIDE;
}

static inline const void *shm_payload(const struct shm_segment *segment, const struct shm_slot *slot)
{
    return slot->length <= SHM_SLOT_PAYLOAD ? slot->payload : shm_cell(segment, slot->cell);
}

/* Passes on the next frame, if there is one. */
bool shm_poll(struct shm_segment *segment);

void shm_consume_cell(struct shm_segment *segment, uint32_t cell);
void shm_publish_freed(struct shm_segment *segment);

/* Senders learn of room a quarter of the queue at a time, which keeps `freed` in their caches. */
static inline void shm_consume_slot(struct shm_segment *segment)
{
    segment->position += SHM_ONE_SLOT;
    if (unlikely(segment->position - segment->published >= SHM_SLOTS / 4 * SHM_ONE_SLOT))
        shm_publish_freed(segment);
}
