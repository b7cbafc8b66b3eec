/* The service thread. Taking the lock slows the program's thread, so it naps without it while that thread is active. */
#include "transport/core/service.h"

#include "base/clock.h"
#include "base/diagnostic.h"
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

struct service service_thread = {.wakeup = -1, .timers = LIST_EMPTY(service_thread.timers)};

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
    struct list *before = service_thread.timers.previous;
    while (before != &service_thread.timers && timer_at(before)->due > timer->due)
        before = before->previous;
    list_append(before->next, &timer->link);
    if (before == &service_thread.timers) {
        service_thread.timers_changed = true;
        eventfd_write(service_thread.wakeup, 1);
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
    return list_is_empty(&service_thread.timers) ? INT64_MAX : timer_at(service_thread.timers.next)->due;
}

static bool ring_timers(void)
{
    bool rang = false;
    for (; next_due() <= clock_nanoseconds(); rang = true) {
        struct timer *timer = timer_at(service_thread.timers.next);
        timer_cancel(timer);
        timer->ring(timer);
    }
    return rang;
}

static unsigned program_turns(void)
{
    return atomic_load_explicit(&service_thread.program_turns, memory_order_relaxed);
}

static int64_t next_nap(int naps)
{
    if (naps > 0 && service_thread.may_relax &&
        atomic_exchange(&service_thread.poll_rate, POLL_RATE_RELAXED) != POLL_RATE_URGED)
        return LONG_NAP;
    service_thread.poll_rate = POLL_RATE_NORMAL;
    return NAP;
}

/* Runs without the lock, and returns when there is something to do under it. */
static void rest(enum async_progress how, int64_t due)
{
    for (int naps = 0; naps < NAPS_BETWEEN_LOOKS; naps++, how = ASYNC_PROGRESS_SOON) {
        unsigned turns = program_turns();
        struct pollfd waits[] = {
            {background.descriptor, POLLIN, 0}, {service_thread.wakeup, POLLIN, 0}, {foreground.descriptor, POLLIN, 0}};
        int64_t limit =
            max64(0, min64(due - clock_nanoseconds(), how == ASYNC_PROGRESS_SOON ? next_nap(naps) : 3600 * SECOND));
        ppoll(waits, how == ASYNC_PROGRESS_ARMED ? 3 : 2, &(struct timespec){limit / SECOND, limit % SECOND}, NULL);
        eventfd_t wakeups;
        if (waits[1].revents)
            eventfd_read(service_thread.wakeup, &wakeups);
        if (waits[0].revents || service_thread.is_stopping || service_thread.timers_changed ||
            clock_nanoseconds() >= due)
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
        if (service_thread.is_stopping)
            return NULL;
        lock_acquire();
        bool acted = events_dispatch(&background);
        acted |= ring_timers();
        how = service_thread.mode = service_thread.make_progress();
        service_thread.has_idled = how == ASYNC_PROGRESS_IDLE && !acted;
        service_thread.timers_changed = false;
        due = next_due();
        lock_release();
    }
}

void service_start(enum async_progress (*make_progress)(void))
{
    if (service_thread.is_running)
        return;
    if (service_thread.wakeup < 0) {
        events_open(&background);
        service_thread.wakeup =
            or_die(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a descriptor for the service thread");
    }
    service_thread.make_progress = make_progress;
    service_thread.is_running = true;
    service_thread.mode = ASYNC_PROGRESS_UNNEEDED;
    service_thread.timers_changed = !list_is_empty(&service_thread.timers);
    if (service_thread.timers_changed)
        eventfd_write(service_thread.wakeup, 1);
    lock_expect_threads();
    service_thread.thread = process_start_thread(serve, NULL, "tutti-service");
}

bool service_has_idled(void)
{
    return service_thread.is_running && pthread_equal(pthread_self(), service_thread.thread) &&
           service_thread.has_idled;
}

void service_stop(void)
{
    if (!service_thread.is_running)
        return;
    service_thread.is_stopping = true;
    eventfd_write(service_thread.wakeup, 1);
    lock_release();
    pthread_join(service_thread.thread, NULL);
    lock_acquire();
    service_thread = (struct service){.wakeup = service_thread.wakeup, .timers = service_thread.timers};
}

void service_close(void)
{
    if (service_thread.wakeup < 0)
        return;
    close(service_thread.wakeup);
    service_thread.wakeup = -1;
    events_close(&background);
}

void service_attend(void)
{
    if (service_thread.mode == ASYNC_PROGRESS_SOON)
        return;
    service_thread.mode = ASYNC_PROGRESS_SOON;
    eventfd_write(service_thread.wakeup, 1);
}

void service_urge(void)
{
    if (service_thread.poll_rate != POLL_RATE_URGED &&
        atomic_exchange(&service_thread.poll_rate, POLL_RATE_URGED) == POLL_RATE_RELAXED)
        eventfd_write(service_thread.wakeup, 1);
    service_attend();
}

void service_resume(void)
{
    if (service_thread.mode != ASYNC_PROGRESS_UNNEEDED)
        service_attend();
}
