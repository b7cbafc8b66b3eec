/* Who gets a target's passive-target lock, and when. The caller serializes these calls, and tells those who get it.
 *
 * The two kinds take turns: after an exclusive holder come all who wait to share the lock, and after the last of those
 * the next exclusive waiter, in a cycle of ranks.
 *
 * Shared locks that overlap could keep an exclusive one out for ever, so new shared requests ("newcomers") wait behind
 * it. But a holder may depend on a newcomer, so that is only a pause. If the holders outlast it, newcomers are let in
 * until those holders have left, and for at least as long as the pause. The next pause is twice as long. So one of them
 * outlasts any bounded epochs, and a program whose holders do depend on newcomers loses at most a constant factor. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <stdatomic.h>

enum { HELD_EXCLUSIVELY = 1 << 29, FIRST_PAUSE = 2 * MILLISECOND, RANKS_PER_WORD = 32 };

/* All zero at first. */
struct lock_queue {
    uint32_t holders;     /* how many share it, or HELD_EXCLUSIVELY */
    uint32_t old_holders; /* those that have outlasted the latest pause */
    int shared_waiters, exclusive_waiters;
    int words_used, last_exclusive;
    int64_t pause, paused_until, open_until;
    struct lock_bits {
        _Atomic uint32_t shared, exclusive; /* who waits */
        uint32_t newcomers;                 /* who was granted the lock after the latest pause */
    } words[];
};

/* The ranks that a call has granted the lock to. `ranks` has room for all. */
struct grants {
    int *ranks;
    int count;
};

static inline size_t lock_queue_bytes(int ranks)
{
    return sizeof(struct lock_queue) + ((size_t)ranks / RANKS_PER_WORD + 1) * sizeof(struct lock_bits);
}

/* The only call that needs no serializing. It acquires what earlier holders wrote. */
static inline bool lock_queue_has_waiter(const struct lock_queue *queue, int rank)
{
    const struct lock_bits *word = &queue->words[rank / RANKS_PER_WORD];
    return (atomic_load(&word->shared) | atomic_load(&word->exclusive)) >> rank % RANKS_PER_WORD & 1;
}

/* For a rank that neither holds nor waits. Returns 0, or after how long a waiter must call lock_queue_insist. */
int64_t lock_queue_request(struct lock_queue *queue, int rank, bool exclusive, int64_t now, struct grants *grants);
void lock_queue_insist(struct lock_queue *queue, int rank, int64_t now, struct grants *grants);

/* For a holder, or a waiter that gives up. */
void lock_queue_leave(struct lock_queue *queue, int rank, struct grants *grants);
