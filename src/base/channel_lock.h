/* The lock of one channel, which lets a thread work there without the library's lock.
 *
 * It can be entered only while it is lent, and whoever takes the library's lock recalls it. So a thread inside may read
 * all that the library's lock guards, and the holder of that lock may write all that any channel has.
 *
 * Its bias follows the thread that uses it. Threads take turns with a spin lock until one has been alone for a while,
 * and that one then enters as in base/lock.h. Busy threads pass the bias on in time slices, since each change of hands
 * moves the channel to another cache. tests/model/channel_lock.pml checks this. */
#pragma once

#include "base/compiler.h"

#include <stdalign.h>
#include <stdatomic.h>

/* Each thread says in a seat of its own that it is inside, so one that has lost the bias cannot undo what the next
 * one has said. A seat outlives its thread, and passes to a later one with any bias that it has. */
struct seat {
    alignas(CACHE_LINE) _Atomic(void *) thread;
    _Atomic(struct channel_lock *) inside;
    unsigned calls, sampled_calls; /* that were done inside some channel */
    int64_t sampled_at;
    bool has_handed_over;
    struct seat *next;
};

struct channel_lock {
    alignas(CACHE_LINE) _Atomic(struct seat *) biased, heir;
    atomic_bool is_lent;
    _Atomic int64_t biased_at;
    alignas(CACHE_LINE) _Atomic(struct seat *) holder; /* of the spin lock */
    struct seat *occupant;                             /* the last to have held it, or the bias */
    atomic_uint work;
    unsigned work_of_others; /* `work` when the occupant came */
    /* Under the library's lock. */
    struct channel_lock *next_lent;
    struct seat *recalled_owner;
};

/* Returns the caller's seat, or null unless it has the bias. */
static inline ALWAYS_INLINE struct seat *channel_lock_use_bias(struct channel_lock *self)
{
    struct seat *seat = atomic_load_explicit(&self->biased, memory_order_acquire);
    if (unlikely(!seat || atomic_load_explicit(&seat->thread, memory_order_relaxed) != __builtin_thread_pointer()))
        return NULL;
    atomic_store_explicit(&seat->inside, self, memory_order_release);
    /* The revoker's membarrier() turns this into a full fence. */
    atomic_signal_fence(memory_order_seq_cst);
    /* Acquires what the previous owner has done. */
    if (likely(atomic_load_explicit(&self->biased, memory_order_acquire) == seat))
        return seat;
    atomic_store_explicit(&seat->inside, NULL, memory_order_release);
    return NULL;
}

static inline void channel_lock_release_bias(struct seat *seat)
{
    atomic_store_explicit(&seat->inside, NULL, memory_order_release);
}

/* Enters with the bias or without. Returns the caller's seat, or null if the lock is not lent. */
struct seat *channel_lock_enter(struct channel_lock *self);

/* Whether the thread inside is at a good point to pass the bias on to one that has waited for a whole slice. */
enum handover { HANDOVER_NEVER, HANDOVER_IF_LATE, HANDOVER_IF_DUE };

void channel_lock_leave(struct channel_lock *self, struct seat *seat, enum handover handover);

/* For each message that is moved inside. It tells a busy thread from one that only waits. */
static inline void channel_lock_count_work(struct channel_lock *self)
{
    atomic_store_explicit(&self->work, atomic_load_explicit(&self->work, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* These two are for the holder of the library's lock. The second returns once nobody is inside any channel. */
bool channel_lock_lend(struct channel_lock *self);
void channel_locks_recall(void);
