/* The service thread. Taking the lock slows the program's thread, so it naps without it while that thread is active. */
#include "transport/core/service.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/lock.h"
#include "base/process.h"
#include "job/job.h"
#include "net/events.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    NAP = 500 * MICROSECOND, /* a wake-up costs about one percent of this */
    LONG_NAP = 8 * NAP,
    /* After so many it asks whether it is needed at all: beside a program that makes progress but starts no nonblocking
     * operation, and beside one that computes or sleeps. */
    NAPS_BETWEEN_LOOKS = 200,
    QUIET_NAPS_BETWEEN_LOOKS = 12
};

#define THREAD_NAME "tutti-service"

struct service service_thread = {.wakeup = -1, .requests = -1, .timers = LIST_EMPTY(service_thread.timers)};

static bool only_listens;

static struct timer *timer_at(struct list *link)
{
    return CONTAINER_OF(link, struct timer, link);
}

void service_take_turn_now(void)
{
    service_thread.timers_changed = true;
    eventfd_write(service_thread.wakeup, 1);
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
    if (before == &service_thread.timers)
        service_take_turn_now();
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

bool service_dispatch(void)
{
    bool acted = events_dispatch(&background);
    return ring_timers() || acted;
}

/* However many ranks share a CPU, their threads together take the same small part of it. */
void service_pace(void)
{
    service_thread.long_nap =
        LONG_NAP * (job.oversubscribed ? max64(1, job.local_size / sysconf(_SC_NPROCESSORS_ONLN)) : 1);
}

static int64_t next_nap(bool is_first)
{
    if (!is_first && !service_thread.is_strict &&
        atomic_exchange(&service_thread.poll_rate, POLL_RATE_RELAXED) != POLL_RATE_URGED)
        return service_thread.long_nap;
    service_thread.poll_rate = POLL_RATE_NORMAL;
    return NAP;
}

/* Runs without the lock, and returns when there is something to do under it: true if that is a request. */
static bool rest(enum async_progress how, int64_t due)
{
    struct service_glance seen = service_thread.client->glance();
    for (unsigned naps = 0, quiet_naps = 0;; naps++, how = ASYNC_PROGRESS_SOON) {
        struct pollfd waits[] = {{background.descriptor, POLLIN, 0},
                                 {service_thread.wakeup, POLLIN, 0},
                                 {how == ASYNC_PROGRESS_ARMED ? foreground.descriptor : -1, POLLIN, 0},
                                 {service_thread.requests, POLLIN, 0}};
        int64_t nap = how == ASYNC_PROGRESS_SOON ? next_nap(naps == 0) : 3600 * SECOND;
        int64_t limit = max64(0, min64(due - clock_nanoseconds(), nap));
        bool is_idle = how == ASYNC_PROGRESS_UNNEEDED && due == INT64_MAX;
        ppoll(waits, COUNT_OF(waits), is_idle ? NULL : &(struct timespec){limit / SECOND, limit % SECOND}, NULL);
        eventfd_t wakeups;
        if (waits[1].revents)
            eventfd_read(service_thread.wakeup, &wakeups);
        bool is_requested = waits[3].revents && service_thread.requests >= 0;
        if (waits[0].revents || is_requested || service_thread.is_stopping || service_thread.timers_changed ||
            clock_nanoseconds() >= due)
            return is_requested;
        unsigned progress = seen.progress;
        seen = service_thread.client->glance();
        bool is_neglected = !waits[1].revents && seen.progress == progress;
        quiet_naps = is_neglected && !seen.is_in_mpi ? quiet_naps + 1 : 0;
        if ((is_neglected && seen.has_work) || (quiet_naps && waits[2].revents) ||
            quiet_naps == QUIET_NAPS_BETWEEN_LOOKS)
            return false;
        if ((naps + 1) % NAPS_BETWEEN_LOOKS == 0 && !atomic_exchange(&service_thread.is_reminded, false))
            return false;
    }
}

static void *serve(void *unused UNUSED)
{
    process_accept_faults();
    int64_t due = INT64_MAX;
    bool has_taken_lock = false;
    for (enum async_progress how = ASYNC_PROGRESS_UNNEEDED;; has_taken_lock = true) {
        bool is_requested = rest(how, due);
        if (service_thread.is_stopping)
            return NULL;
        if (!has_taken_lock)
            lock_expect_threads();
        lock_acquire();
        if (!service_thread.is_strict)
            lock_discount_turn();
        process_adopt_float_mode();
        void (*after_turn)(void) = service_thread.after_turn;
        if (after_turn)
            service_thread.before_turn();
        /* What it does in this turn need not wake it afterwards. */
        service_thread.mode = ASYNC_PROGRESS_SOON;
        service_thread.poll_rate = POLL_RATE_NORMAL;
        if (is_requested && service_thread.requests >= 0)
            service_thread.on_request();
        bool acted = service_dispatch();
        how = service_thread.mode = service_thread.client->make_progress();
        service_thread.has_idled = how == ASYNC_PROGRESS_IDLE && !acted;
        service_thread.timers_changed = service_thread.is_reminded = false;
        due = next_due();
        if (after_turn)
            after_turn();
        lock_release();
    }
}

static void prepare(const struct service_client *client)
{
    if (service_thread.wakeup < 0) {
        events_open(&background);
        service_thread.wakeup =
            or_die(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a descriptor for the service thread");
    }
    process_note_float_mode();
    service_thread.client = client;
    service_thread.mode = ASYNC_PROGRESS_UNNEEDED;
    service_pace();
    service_thread.timers_changed = !list_is_empty(&service_thread.timers);
    if (service_thread.timers_changed)
        eventfd_write(service_thread.wakeup, 1);
}

void service_start(const struct service_client *client)
{
    only_listens = false;
    if (service_thread.is_running)
        return;
    prepare(client);
    lock_expect_threads();
    service_thread.is_running = true;
    service_thread.thread = process_start_thread(serve, NULL, THREAD_NAME);
}

bool service_try_start(const struct service_client *client)
{
    int spare[2];
    only_listens = false;
    if (service_thread.is_running || !lock_admits_threads() || pipe2(spare, O_CLOEXEC) != 0)
        return service_thread.is_running;
    close(spare[0]);
    close(spare[1]);
    prepare(client);
    if (process_status(0, "Threads:") == 1) /* With more it takes milliseconds, and is left to the new thread. */
        lock_expect_threads();
    return service_thread.is_running = process_try_thread(&service_thread.thread, serve, NULL, THREAD_NAME) == 0;
}

bool service_listen(const struct service_client *client, int requests, void (*on_request)(void))
{
    service_thread.on_request = on_request;
    service_thread.requests = requests;
    if (service_thread.is_running)
        service_take_turn_now();
    else if (!(only_listens = service_try_start(client)))
        service_thread.requests = -1;
    return service_thread.is_running;
}

void service_end_listening(void)
{
    const struct service_client *client = service_thread.client;
    if (!only_listens)
        return;
    service_stop();
    if (!only_listens) /* Another thread has asked for it meanwhile. */
        service_start(client);
}

void service_forget_listening(void)
{
    service_thread.requests = -1;
    service_thread.is_running &= !only_listens;
    only_listens = false;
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
    service_thread = (struct service){.wakeup = service_thread.wakeup, .requests = -1, .timers = service_thread.timers};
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
