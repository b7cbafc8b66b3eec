/* How a rank passes the time while nothing arrives: it spins, then yields its CPU, then sleeps. */
#pragma once

#include "base/lock.h"

/* One wait's state, all zero at first. */
struct patience {
    unsigned spins;
    int64_t idle_since;
};

/* How often a waiter may look before it first yields: 0 while others need this CPU. */
extern HIDDEN unsigned patience_spins;
extern HIDDEN unsigned patience_failed_polls;

void patience_start(void);
bool patience_yield(struct patience *patience);
void patience_yield_once(void);
void patience_admit_threads(void);

/* After a turn that found nothing. Returns false when it is time to sleep. It may drop the lock for a moment. */
static inline bool patience_spend(struct patience *patience)
{
    if (patience->spins++ >= patience_spins || unlikely(atomic_load_explicit(&lock.revoked, memory_order_relaxed) &&
                                                        (lock_has_watchers() || lock_is_wanted())))
        return patience_yield(patience);
    cpu_relax();
    return true;
}

/* After a turn that found something. It may drop the lock for a moment. */
static inline void patience_renew(struct patience *patience)
{
    *patience = (struct patience){0};
    if (unlikely(atomic_load_explicit(&lock.revoked, memory_order_relaxed)))
        patience_admit_threads();
}

/* After a test or probe that found nothing. */
static inline void patience_poll_failed(void)
{
    enum { FAILED_POLLS_PER_YIELD = 256 };
    if (!patience_spins || lock.held_by_mutex || ++patience_failed_polls % FAILED_POLLS_PER_YIELD == 0)
        patience_yield_once();
}
