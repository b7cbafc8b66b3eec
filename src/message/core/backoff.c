/* Spinning and yielding. A yield helps only if what the rank waits for needs its CPU; to any other process it gives
 * away a time slice. Where that cannot be told, the rank times its yields: a slow one means that the CPU was wanted. */
#include "message/core/backoff.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/settings.h"
#include "job/job.h"
#include "transport/shared_memory.h"

#include <sched.h>
#include <sys/resource.h>

enum {
    SPINS = 512,                    /* 5 to 25 microseconds, by the length of the CPU's pause */
    SHARED_YIELD = 3 * MICROSECOND, /* a yield that switched to nobody takes a tenth of this */
    /* The CPU went to a process that computes. Yielding to it costs a time slice, but a sleeper is woken at once. */
    HOGGED_YIELD = 2 * MILLISECOND,
    SLEEPS_AFTER_HOGGING = 256,         /* so that the time slice lost in trying again is shared by many waits */
    WAITS_PER_SAMPLE = 32,              /* see may_go_untimed */
    SHARED_YIELDS_TO_STOP_SPINNING = 3, /* an interrupt can slow a single one */
    QUICK_YIELDS_TO_SPIN_AGAIN = 16,    /* more than to stop, since a wrong spin costs more than a wrong yield */
    YIELDS_AFTER_SHARING = 16,          /* a rank that shares the CPU shows itself again within fewer */
    /* On an oversubscribed host, a wait that outlasts these is for a long transfer, from which every yield takes the
     * CPU (row "hosts broadcast 2 MiB"). */
    YIELDS_FOR_SOCKETS = 16,
    /* On a busy CPU, a slower peer is probably not running. Sleeping until it is lets the two run together. */
    BUSY_SPIN_TIME = 50 * MICROSECOND,
    /* A CPU is busy if the rank is preempted twice in this time, and loses this share of it. A time slice is about
     * 3 ms; the kernel's own threads preempt as often, but briefly. */
    BUSY_PERIOD = 30 * MILLISECOND,
    BUSY_SHARE = 12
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

static void note_cpu(void)
{
    if (!job.oversubscribed && shared_memory_is_mapped() && shared_memory_wait_on_cpu(sched_getcpu()))
        backoff_policy.yields_due = YIELDS_AFTER_SHARING;
}

/* Other threads, and peers behind sockets, do not say where they run. A yield also lets go of the mutex. */
static bool may_share_cpu_with_peer(void)
{
    note_cpu();
    if (job.oversubscribed || transports.sockets || lock.held_by_mutex || lock_is_wanted())
        return true;
    if (!backoff_policy.yields_due)
        return false;
    backoff_policy.yields_due--;
    return true;
}

static bool is_cpu_busy(int64_t now)
{
    int64_t elapsed = now - backoff_policy.sampled_at;
    struct rusage usage;
    struct timespec running;
    if (elapsed >= BUSY_PERIOD && getrusage(RUSAGE_THREAD, &usage) == 0 &&
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &running) == 0) {
        int64_t lost = now - nanoseconds_of(running) - (int64_t)activity.nanoseconds_asleep;
        backoff_policy.is_busy = usage.ru_nivcsw - backoff_policy.preemptions >= 2 * elapsed / BUSY_PERIOD &&
                                 lost - backoff_policy.lost_time >= elapsed / BUSY_SHARE;
        backoff_policy.preemptions = usage.ru_nivcsw;
        backoff_policy.lost_time = lost;
        backoff_policy.sampled_at = now;
    }
    return backoff_policy.is_busy;
}

static bool is_time_to_sleep(struct backoff *backoff, int64_t now)
{
    if (!backoff->idle_since)
        backoff->idle_since = now;
    return now - backoff->idle_since >= (int64_t)settings.spin_time * MICROSECOND;
}

bool backoff_yield(struct backoff *backoff)
{
    if (!may_share_cpu_with_peer()) {
        backoff_policy.spins = usual_spins();
        cpu_relax();
        int64_t now = clock_nanoseconds();
        return !is_time_to_sleep(backoff, now) && (now - backoff->idle_since < BUSY_SPIN_TIME || !is_cpu_busy(now));
    }
    if (backoff_policy.sleeps_due) {
        backoff_policy.sleeps_due--;
        return false;
    }
    if (job.oversubscribed && transports.sockets && !transports.fabric && backoff->spins > YIELDS_FOR_SOCKETS)
        return false;
    if (job.oversubscribed && backoff->spins == 1 && settings.spin_time && may_go_untimed()) {
        yield_unlocked();
        return true;
    }
    int64_t now = clock_nanoseconds();
    if (is_time_to_sleep(backoff, now))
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
    note_cpu();
    int64_t before = clock_nanoseconds();
    yield_unlocked();
    adapt_spinning(clock_nanoseconds() - before);
}
