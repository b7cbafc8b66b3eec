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
    unsigned work, sampled_work;
    int64_t sampled_at;
    struct seat *next;
};

struct channel_lock {
    alignas(CACHE_LINE) _Atomic(struct seat *) biased, heir;
    atomic_bool is_lent;
    _Atomic int64_t biased_at;
    alignas(CACHE_LINE) _Atomic(struct seat *) holder; /* of the spin lock */
    struct seat *occupant;                             /* who is inside, or was last */
    atomic_uint work;
    unsigned work_of_others; /* `work` when the occupant came */
    /* Under the library's lock. */
    struct channel_lock *next_lent;
    struct seat *recalled_owner;
};

bool channel_lock_enter_slowly(struct channel_lock *self);
void channel_lock_hand_over(struct channel_lock *self);

/* False if it is not lent. */
static inline bool channel_lock_enter(struct channel_lock *self)
{
    struct seat *seat = atomic_load_explicit(&self->biased, memory_order_acquire);
    if (likely(seat && atomic_load_explicit(&seat->thread, memory_order_relaxed) == __builtin_thread_pointer())) {
        atomic_store_explicit(&seat->inside, self, memory_order_release);
        /* The revoker's membarrier() turns this into a full fence. */
        atomic_signal_fence(memory_order_seq_cst);
        /* Acquires what the previous owner has done. */
        if (likely(atomic_load_explicit(&self->biased, memory_order_acquire) == seat)) {
            self->occupant = seat;
            return true;
        }
        atomic_store_explicit(&seat->inside, NULL, memory_order_release);
    }
    return channel_lock_enter_slowly(self);
}

/* For each message that the occupant moves. It tells a busy thread from one that only waits. */
static inline void channel_lock_count_work(struct channel_lock *self)
{
    self->occupant->work++;
    atomic_store_explicit(&self->work, atomic_load_explicit(&self->work, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Whether a thread has waited for a whole slice. The occupant may then leave by channel_lock_hand_over. */
static inline bool channel_lock_has_heir(const struct channel_lock *self)
{
    return atomic_load_explicit(&self->heir, memory_order_relaxed);
}

static inline void channel_lock_leave(struct channel_lock *self)
{
    struct seat *seat = self->occupant;
    if (likely(atomic_load_explicit(&seat->inside, memory_order_relaxed)))
        atomic_store_explicit(&seat->inside, NULL, memory_order_release);
    else
        atomic_store_explicit(&self->holder, NULL, memory_order_release);
}

/* These two are for the holder of the library's lock. The second returns once nobody is inside any channel. */
bool channel_lock_lend(struct channel_lock *self);
void channel_locks_recall(void);
