/* The service thread. Taking the lock slows the program's thread, so it naps without it while that thread is active. */
#include "transport/core/service.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/process.h"
#include "net/events.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    NAP = 500 * MICROSECOND, /* a wake-up costs about one percent of this */
    LONG_NAP = 8 * NAP,
    NAPS_BETWEEN_LOOKS = 200 /* then it asks whether it is needed at all */
};

atomic_uint service_program_turns;
atomic_bool service_may_relax;

static pthread_t thread;
static int poke = -1;
static enum async_progress (*async_progress)(void);
static enum async_progress mode;
static struct list timers = LIST_EMPTY(timers); /* the earliest first */
static atomic_bool stopping, timers_changed;
static _Atomic enum { CALM, URGED, RELAXED } poll_rate;
static bool has_idled; /* only the thread itself uses it */

static struct timer *timer_at(struct list *link)
{
    return CONTAINER_OF(link, struct timer, link);
}

void timer_cancel(struct timer *timer)
{
    if (timer_is_set(timer))
        list_remove(&timer->link);
    timer->link.next = NULL;
}

void timer_set(struct timer *timer, int64_t nanoseconds)
{
    timer_cancel(timer);
    timer->due = clock_nanoseconds() + nanoseconds;
    struct list *before = timers.previous;
    while (before != &timers && timer_at(before)->due > timer->due)
        before = before->previous;
    list_append(before->next, &timer->link);
    if (before == &timers) {
        timers_changed = true;
        eventfd_write(poke, 1);
    }
}

static void on_deadline(struct timer *timer)
{
    CONTAINER_OF(timer, struct deadline, timer)->has_passed = true;
}

void deadline_set(struct deadline *deadline, double seconds)
{
    static const double longest_seconds = 1e9;
    deadline->seconds = seconds;
    deadline->timer.ring = on_deadline;
    if (seconds < longest_seconds)
        timer_set(&deadline->timer, (int64_t)(seconds * SECOND));
}

static int64_t next_due(void)
{
    return list_is_empty(&timers) ? INT64_MAX : timer_at(timers.next)->due;
}

static bool ring_timers(void)
{
    bool rang = false;
    for (; next_due() <= clock_nanoseconds(); rang = true) {
        struct timer *timer = timer_at(timers.next);
        timer_cancel(timer);
        timer->ring(timer);
    }
    return rang;
}

static unsigned program_turns(void)
{
    return atomic_load_explicit(&service_program_turns, memory_order_relaxed);
}

static int64_t next_nap(int naps)
{
    if (naps > 0 && service_may_relax && atomic_exchange(&poll_rate, RELAXED) != URGED)
        return LONG_NAP;
    poll_rate = CALM;
    return NAP;
}

/* Runs without the lock, and returns when there is something to do under it. */
static void rest(enum async_progress how, int64_t due)
{
    for (int naps = 0; naps < NAPS_BETWEEN_LOOKS; naps++, how = ASYNC_PROGRESS_SOON) {
        unsigned turns = program_turns();
        struct pollfd waits[] = {
            {background.descriptor, POLLIN, 0}, {poke, POLLIN, 0}, {foreground.descriptor, POLLIN, 0}};
        int64_t limit =
            max64(0, min64(due - clock_nanoseconds(), how == ASYNC_PROGRESS_SOON ? next_nap(naps) : 3600 * SECOND));
        ppoll(waits, how == ASYNC_PROGRESS_ARMED ? 3 : 2, &(struct timespec){limit / SECOND, limit % SECOND}, NULL);
        eventfd_t pokes;
        if (waits[1].revents)
            eventfd_read(poke, &pokes);
        if (waits[0].revents || stopping || timers_changed || clock_nanoseconds() >= due)
            return;
        if (!waits[1].revents && program_turns() == turns)
            return;
    }
}

static void *serve(void *unused UNUSED)
{
    int64_t due = INT64_MAX;
    for (enum async_progress how = ASYNC_PROGRESS_UNNEEDED;;) {
        rest(how, due);
        if (stopping)
            return NULL;
        lock_acquire();
        bool acted = events_dispatch(&background);
        acted |= ring_timers();
        how = mode = async_progress();
        has_idled = how == ASYNC_PROGRESS_IDLE && !acted;
        timers_changed = false;
        due = next_due();
        lock_release();
    }
}

void service_start(enum async_progress (*make_progress)(void))
{
    if (poke >= 0)
        return;
    async_progress = make_progress;
    events_open(&background);
    poke = required(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a descriptor for the service thread");
    lock_expect_threads();
    thread = process_start_thread(serve, NULL, "tutti-service");
}

bool service_is_running(void)
{
    return poke >= 0;
}

bool service_has_idled(void)
{
    return poke >= 0 && pthread_equal(pthread_self(), thread) && has_idled;
}

void service_stop(void)
{
    if (poke < 0)
        return;
    stopping = true;
    eventfd_write(poke, 1);
    lock_release();
    pthread_join(thread, NULL);
    lock_acquire();
}

void service_close(void)
{
    if (poke < 0)
        return;
    close(poke);
    events_close(&background);
}

void service_attend(void)
{
    if (mode == ASYNC_PROGRESS_SOON)
        return;
    mode = ASYNC_PROGRESS_SOON;
    eventfd_write(poke, 1);
}

void service_urge(void)
{
    if (poll_rate != URGED && atomic_exchange(&poll_rate, URGED) == RELAXED)
        eventfd_write(poke, 1);
    service_attend();
}

void service_resume(void)
{
    if (mode != ASYNC_PROGRESS_UNNEEDED)
        service_attend();
}
