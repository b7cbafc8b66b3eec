/* Spinning and yielding. Other jobs cannot be counted, so a rank also times its yields: a slow one means that another
 * process wanted the CPU. */
#include "message/core/backoff.h"

#include "base/clock.h"
#include "base/settings.h"
#include "job/job.h"

#include <sched.h>

enum {
    SPINS = 512,                    /* 5 to 25 microseconds, by the length of the CPU's pause */
    SHARED_YIELD = 3 * MICROSECOND, /* a yield that switched to nobody takes a tenth of this */
    /* The CPU went to a process that computes. Yielding to it costs a time slice, but a sleeper is woken at once. */
    HOGGED_YIELD = 2 * MILLISECOND,
    SLEEPS_AFTER_HOGGING = 256,         /* so that the time slice lost in trying again is shared by many waits */
    WAITS_PER_SAMPLE = 32,              /* see may_go_untimed */
    SHARED_YIELDS_TO_STOP_SPINNING = 3, /* an interrupt can slow a single one */
    QUICK_YIELDS_TO_SPIN_AGAIN = 16     /* more than to stop, since a wrong spin costs more than a wrong yield */
};

HOT_DATA struct backoff_policy backoff_policy;

static unsigned usual_spins(void)
{
    return job.oversubscribed || settings.spin_time == 0 ? 0 : SPINS;
}

void backoff_start(void)
{
    backoff_policy.spins = usual_spins();
}

static void yield_unlocked(void)
{
    lock_release();
    sched_yield();
    lock_acquire();
}

static void adapt_spinning(int64_t yield_time)
{
    backoff_policy.shared_yields = yield_time > SHARED_YIELD ? backoff_policy.shared_yields + 1 : 0;
    backoff_policy.quick_yields = yield_time > SHARED_YIELD ? 0 : backoff_policy.quick_yields + 1;
    if (backoff_policy.shared_yields >= SHARED_YIELDS_TO_STOP_SPINNING)
        backoff_policy.spins = 0;
    else if (backoff_policy.quick_yields >= QUICK_YIELDS_TO_SPIN_AGAIN)
        backoff_policy.spins = usual_spins();
}

/* Where yields are the rule, most waits end after the first, and the clock would add a third to a barrier (row "crowded
 * barrier"). So only a sample is timed, unless the CPU was hogged a moment ago. */
static bool may_go_untimed(void)
{
    return ++backoff_policy.waits_since_hogging > WAITS_PER_SAMPLE &&
           backoff_policy.waits_since_hogging % WAITS_PER_SAMPLE != 0;
}

bool backoff_yield(struct backoff *backoff)
{
    if (backoff_policy.sleeps_due) {
        backoff_policy.sleeps_due--;
        return false;
    }
    if (job.oversubscribed && backoff->spins == 1 && settings.spin_time && may_go_untimed()) {
        yield_unlocked();
        return true;
    }
    int64_t now = clock_nanoseconds();
    if (!backoff->idle_since)
        backoff->idle_since = now;
    if (now - backoff->idle_since >= (int64_t)settings.spin_time * MICROSECOND)
        return false;
    yield_unlocked();
    int64_t yield_time = clock_nanoseconds() - now;
    adapt_spinning(yield_time);
    if (yield_time < HOGGED_YIELD)
        return true;
    backoff_policy.waits_since_hogging = 0;
    if (backoff_policy.shared_yields > 1)
        backoff_policy.sleeps_due = SLEEPS_AFTER_HOGGING;
    return false;
}

void backoff_admit_threads(void)
{
    if (lock_is_wanted())
        yield_unlocked();
}

void backoff_yield_once(void)
{
    int64_t before = clock_nanoseconds();
    yield_unlocked();
    adapt_spinning(clock_nanoseconds() - before);
}
