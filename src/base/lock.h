/* The lock that guards the library. It lends out the channels (channel_lock.h), and whoever takes it recalls them.
 *
 * It is a biased lock. The first thread to take it gets the bias, and enters with a plain store and a plain load. Any
 * other thread takes a mutex and revokes the bias, paying for the missing fence with membarrier(). The biased thread
 * then uses the mutex too, until it has been alone for a while. tests/model/lock.pml checks this. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <stdatomic.h>

struct lock {
    _Atomic(void *) biased;
    atomic_bool biased_inside;
    atomic_bool revoked;
    bool held_by_mutex;
    /* What entry points look at in place of `biased` and `held_by_mutex`, so that observers can divert them for free.
     */
    _Atomic(void *) enters_quickly;
    bool leaves_slowly;
};

extern HIDDEN struct lock lock;

void lock_acquire_mutex(void);
void lock_release_mutex(void);
void lock_enter_slowly(const char *call);
void lock_leave_slowly(void);

/* It also fails unless `*veto` is null. That is read plainly, so that one instruction both loads and tests it. */
static inline ALWAYS_INLINE bool lock_use_bias_unless(_Atomic(void *) *biased, void *const *veto)
{
    if (likely(atomic_load_explicit(biased, memory_order_relaxed) == __builtin_thread_pointer())) {
        atomic_store_explicit(&lock.biased_inside, true, memory_order_relaxed);
        /* The revoker's membarrier() turns this into a full fence: it sees the store, or this load sees its own. */
        atomic_signal_fence(memory_order_seq_cst);
        if (likely(!(atomic_load_explicit(&lock.revoked, memory_order_relaxed) | (uintptr_t)*veto)))
            return true;
        atomic_store_explicit(&lock.biased_inside, false, memory_order_release);
    }
    return false;
}

static inline ALWAYS_INLINE bool lock_use_bias(_Atomic(void *) *biased)
{
    static void *const nothing = NULL;
    return lock_use_bias_unless(biased, &nothing);
}

static inline void lock_release_bias(void)
{
    /* Pairs with the revoker's acquiring load. */
    atomic_store_explicit(&lock.biased_inside, false, memory_order_release);
}

static inline void lock_acquire(void)
{
    if (!lock_use_bias(&lock.biased))
        lock_acquire_mutex();
}

static inline void lock_release(void)
{
    if (unlikely(lock.held_by_mutex))
        lock_release_mutex();
    else
        lock_release_bias();
}

static inline ALWAYS_INLINE bool lock_enter_quickly(void)
{
    return lock_use_bias(&lock.enters_quickly);
}

/* The same two, for the start and the end of one of the program's calls. */
static inline void lock_enter(const char *call)
{
    if (!lock_enter_quickly())
        lock_enter_slowly(call);
}

static inline void lock_leave(void)
{
    if (unlikely(lock.leaves_slowly))
        lock_leave_slowly();
    else
        lock_release_bias();
}

/* For a thread with no lock. Runs `lend` under the lock, but beside the threads that use earlier loans, and returns its
 * answer. After a loan, the next thread to acquire the lock first runs `recall`. Nothing is lent while calls are
 * observed, or where the lock can have no bias. */
bool lock_lend(bool (*lend)(void *subject), void *subject, void (*recall)(void));

/* Makes it answer false from now on. The caller holds the lock. */
void lock_stop_lending(void);

static inline bool lock_is_first_thread(void)
{
    return atomic_load_explicit(&lock.biased, memory_order_relaxed) == __builtin_thread_pointer();
}

/* Has every thread of the process pass a full fence. */
void lock_fence_all_threads(void);

/* From now on, each call enters and leaves slowly, where base/call.h sees it. The caller holds the lock. */
void lock_divert_calls(void);

/* False if the process has entered a sandbox in which the bias cannot be revoked. */
bool lock_admits_threads(void);

/* Call before starting a thread that takes the lock: it makes the first revocation cheap. */
void lock_expect_threads(void);

/* Whether another thread is waiting to get in. */
bool lock_is_wanted(void);

/* For a thread that has just acquired the lock, and seldom does: its turn does not put off the return of the bias. */
void lock_discount_turn(void);

/* A hint for a thread that would rather not take the lock than wait for it. */
bool lock_seems_held(void);

/* While a thread waits inside MPI, others may finish what it waits for. Between these two calls `notify` runs, under
 * the lock, whenever any thread but a lone biased one is about to release it. Calls may overlap. */
void lock_watch(void (*notify)(void));
void lock_unwatch(void);
bool lock_has_watchers(void);
