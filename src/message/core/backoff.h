/* How a rank passes the time while nothing arrives: it spins, yields its CPU if a peer may need it, then sleeps. */
#pragma once

#include "base/lock.h"

/* One wait's state, all zero at first. */
struct backoff {
    unsigned spins;
    int64_t idle_since;
};

/* What this process has found out about who else wants its CPU. */
extern HIDDEN struct backoff_policy {
    unsigned spins; /* how often a waiter may poll before it first yields: 0 while others need this CPU */
    unsigned failed_polls, shared_yields, quick_yields, yields_due, sleeps_due, waits_since_hogging;
    int64_t sampled_at, preemptions, lost_time;
    bool is_busy;
} backoff_policy;

void backoff_start(void);
bool backoff_yield(struct backoff *backoff);
void backoff_yield_once(void);
void backoff_admit_threads(void);

/* After a turn that found nothing. Returns false when it is time to sleep. It may drop the lock for a moment. */
static inline bool backoff_spend(struct backoff *backoff)
{
    if (backoff->spins++ >= backoff_policy.spins ||
        unlikely(atomic_load_explicit(&lock.revoked, memory_order_relaxed) &&
                 (lock_has_watchers() || lock_is_wanted())))
        return backoff_yield(backoff);
    cpu_relax();
    return true;
}

/* After a turn that found something. It may drop the lock for a moment. */
static inline void backoff_renew(struct backoff *backoff)
{
    *backoff = (struct backoff){0};
    if (unlikely(atomic_load_explicit(&lock.revoked, memory_order_relaxed)))
        backoff_admit_threads();
}

/* After a test or probe that found nothing. */
static inline void backoff_poll_failed(void)
{
    enum { FAILED_POLLS_PER_YIELD = 256 }; /* rare enough to cost little, but it notices a CPU that has become shared */
    if (!backoff_policy.spins || lock.held_by_mutex || ++backoff_policy.failed_polls % FAILED_POLLS_PER_YIELD == 0)
        backoff_yield_once();
}
