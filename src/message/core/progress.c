/* Progress and waiting. Of the threads that wait, one polls, and wakes the others when what they wait for is done. */
#include "message/core/progress.h"

#include "base/activity.h"
#include "base/clock.h"
#include "message/core/backoff.h"
#include "message/core/channels.h"
#include "message/core/lateness.h"
#include "message/core/loss.h"
#include "message/core/sender.h"
#include "transport/drain.h"

#include <limits.h>
#include <semaphore.h>
#include <unistd.h>

/* Enough turns to empty a full queue and fill another, but a flood cannot hold a call that must not wait. */
enum { TURNS_PER_POLL = 2 * FRAMES_PER_QUEUE };

/* A poller that has taken the channels from their threads so often, in vain, leaves them alone and sleeps. */
enum { RECALLS_BEFORE_SLEEP = 16 };

struct waiter {
    const struct condition *condition;
    void *subject;
    void *thread;
    bool knows_channels;
    channel_set channels;
    struct list link;
    sem_t wake;
    struct lateness *lateness; /* of a follower; or null */
};

static bool is_over(void *request)
{
    return ((struct request *)request)->phase != REQUEST_ACTIVE;
}

static struct request *itself(void *request)
{
    return request;
}

static channel_set channel_of_request(void *request)
{
    return channel_set_of(((struct request *)request)->comm);
}

const struct condition request_is_over = {
    .holds = is_over, .awaited = itself, .is_hopeless = loss_is_hopeless, .channels = channel_of_request};

static channel_set channels_of(struct waiter *waiter)
{
    if (!waiter->knows_channels)
        waiter->channels = waiter->condition->channels ? waiter->condition->channels(waiter->subject) : 0;
    waiter->knows_channels = true;
    return waiter->channels;
}

channel_set progress_awaited_channels(void)
{
    channel_set awaited = main_channel.poller ? channels_of(main_channel.poller) : 0;
    LIST_FOR_EACH(link, &main_channel.followers)
        awaited |= channels_of(CONTAINER_OF(link, struct waiter, link));
    return awaited;
}

/* Frames that other threads would have taken themselves are no reason for the poller to stay awake. */
static NOINLINE bool poll_channels(bool is_poller)
{
    channel_set moved = channels_poll();
    return is_poller && moved & channels.asked ? moved & (~channels.asked | progress_awaited_channels()) : moved;
}

void progress_defer(struct task *task)
{
    list_append(&main_channel.deferred_tasks, &task->link);
}

/* Returns whether anything happened. */
static inline bool take_turn(bool is_poller)
{
    bool moved = transports_poll();
    if (unlikely(transports.has_channels))
        moved |= poll_channels(is_poller);
    if (!list_is_empty(&main_channel.busy_peers)) {
        main_channel.flushes++;
        moved |= sender_flush();
    }
    if (!list_is_empty(&main_channel.deferred_tasks)) {
        struct task *task = CONTAINER_OF(main_channel.deferred_tasks.next, struct task, link);
        list_remove(&task->link);
        task->run(task);
        moved = true;
    }
    return moved;
}

UNSYNCHRONIZED struct workload progress_workload(void)
{
    struct workload workload = {.flushes = PEEK(main_channel.flushes),
                                .has_requests = PEEK(main_channel.activations) != PEEK(main_channel.completions),
                                .has_backlog = PEEK(main_channel.busy_peers.next) != &main_channel.busy_peers,
                                .has_tasks = PEEK(main_channel.deferred_tasks.next) != &main_channel.deferred_tasks,
                                .has_poller = PEEK(main_channel.poller)};
    if (channels.are_open)
        channels_add_workload(&workload);
    return workload;
}

bool progress_in_service(void)
{
    bool moved = channels_poll();
    if (sender_flush() || moved)
        return true;
    LIST_FOR_EACH(link, &main_channel.deferred_tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        if (task->suits_service) {
            list_remove(link);
            task->run(task);
            return true;
        }
    }
    return false;
}

bool progress_serve(void)
{
    bool moved = transports_serve();
    return channels_poll() || moved;
}

void progress_serve_until(bool (*holds)(void *subject), void *subject)
{
    enum { NAP_US = 100 }; /* a few round trips of a network */
    while (!holds(subject))
        if (!progress_serve())
            usleep(NAP_US);
}

void progress_poll(void)
{
    transports_poll_sockets();
    progress_keep_up();
}

void progress_keep_up(void)
{
    for (int turn = 0; messaging.is_running && turn < TURNS_PER_POLL && take_turn(false); turn++)
        continue;
}

/* A program that only tests never sleeps, but must learn of a lost peer all the same. */
static bool give_up_early(void)
{
    return loss_has_happened() && messaging.before_sleep && messaging.before_sleep();
}

bool progress_try(const struct condition *condition, void *subject)
{
    for (int turn = 0; !condition->holds(subject); turn++) {
        if (!messaging.is_running || turn == TURNS_PER_POLL)
            return false;
        bool is_idle = progress_is_idle() && !loss_is_possible();
        if (is_idle || (!take_turn(false) && !transports_poll_sockets() && !loss_sweep() && !give_up_early())) {
            if (unlikely(main_channel.failed_tests_to_skip-- == 0))
                main_channel.failed_tests_to_skip = messaging.observer->test_failed(condition, subject);
            backoff_poll_failed();
            return false;
        }
    }
    return true;
}

static void wake_follower(struct list *link)
{
    list_remove(link);
    sem_post(&CONTAINER_OF(link, struct waiter, link)->wake);
}

static void wake_finished_followers(void)
{
    LIST_FOR_EACH(link, &main_channel.followers) {
        struct waiter *follower = CONTAINER_OF(link, struct waiter, link);
        if (MEASURES_LATENESS(follower->lateness))
            lateness_look(follower->lateness, follower->condition, follower->subject);
        if (follower->condition->holds(follower->subject))
            wake_follower(link);
    }
}

void progress_interrupt(void)
{
    if (main_channel.poller_sleeps)
        transports_interrupt();
}

bool progress_has_reached(int64_t deadline)
{
    if (clock_nanoseconds() >= deadline)
        return true;
    if (deadline < main_channel.next_deadline) {
        main_channel.next_deadline = deadline;
        progress_interrupt();
    }
    return false;
}

/* Runs when a thread leaves the library while others sleep in it. */
static void notify_sleepers(void)
{
    wake_finished_followers();
    if (!main_channel.poller_sleeps || main_channel.poller->thread == __builtin_thread_pointer())
        return;
    /* A sleeper that wakes calls the service thread, so the two could keep each other awake. */
    if (main_channel.poller->condition->holds(main_channel.poller->subject) ||
        (!list_is_empty(&main_channel.busy_peers) && !service_has_idled()) ||
        !list_is_empty(&main_channel.deferred_tasks))
        transports_interrupt();
}

/* A sleep that lasts is interrupted, as a rule once, to say what it is for. */
static void block(const struct waiter *self, uint64_t received)
{
    int64_t start = clock_nanoseconds(), slept_ms = 0, due_ms = LONG_WAIT_MS;
    for (bool was_woken = false; !was_woken;) {
        if (slept_ms >= due_ms)
            due_ms = messaging.observer->asleep(self->condition, self->subject,
                                                1 + (int)list_length(&main_channel.followers), received, slept_ms);
        int64_t until_ms = main_channel.next_deadline != INT64_MAX
                               ? min64(due_ms, max64(main_channel.next_deadline - start, 0) / MILLISECOND + 1)
                               : due_ms;
        lock_release();
        was_woken = transports_block(until_ms == NEVER_AGAIN ? -1 : (int)min64(until_ms - slept_ms, INT_MAX));
        lock_acquire();
        int64_t now = clock_nanoseconds();
        slept_ms = (now - start) / MILLISECOND;
        was_woken |= now >= main_channel.next_deadline;
    }
    if (due_ms != LONG_WAIT_MS)
        messaging.observer->awake();
    activity.nanoseconds_asleep += (uint64_t)(clock_nanoseconds() - start);
}

static bool end_hopeless_waits(const struct waiter *self)
{
    bool found = loss_end_wait(self->condition, self->subject);
    LIST_FOR_EACH(link, &main_channel.followers) {
        const struct waiter *follower = CONTAINER_OF(link, struct waiter, link);
        found |= loss_end_wait(follower->condition, follower->subject);
    }
    return found;
}

static void sleep_as_poller(struct waiter *self)
{
    if (loss_sweep() || end_hopeless_waits(self))
        return;
    uint64_t received = transports_signals_received();
    transports_announce_sleep();
    main_channel.next_deadline = INT64_MAX;
    if (gpu_is_possible() && gpu_close_idle())
        progress_has_reached(clock_nanoseconds() + (int64_t)GPU_IDLE_MS * MILLISECOND);
    /* It also reads the areas of shm collectives, whose writers wake only those who have announced their sleep. */
    bool has_acted = messaging.before_sleep && messaging.before_sleep();
    bool may_block = !has_acted && sender_watch_room() && list_is_empty(&main_channel.deferred_tasks);
    if (transports.has_channels)
        may_block &= channels_announce_sleep(progress_awaited_channels());
    wake_finished_followers();
    if (may_block && !self->condition->holds(self->subject)) {
        main_channel.poller_sleeps = true;
        lock_watch(notify_sleepers);
        block(self, received);
        lock_unwatch();
        main_channel.poller_sleeps = false;
    }
    if (transports.has_channels)
        channels_end_sleep();
    transports_end_sleep();
}

static NOINLINE void sleep_as_follower(struct waiter *self)
{
    if (loss_end_wait(self->condition, self->subject))
        return;
    if (transports.has_channels && channels_of(self) & channels.unarmed)
        progress_interrupt();
    self->lateness = MEASURES_LATENESS(lateness_is_wanted) ? lateness_own() : NULL;
    if (self->lateness)
        lateness_look(self->lateness, self->condition, self->subject);
    sem_init(&self->wake, 0, 0);
    list_append(&main_channel.followers, &self->link);
    lock_watch(notify_sleepers);
    lock_release();
    while (sem_wait(&self->wake) != 0)
        continue;
    lock_acquire();
    lock_unwatch();
    sem_destroy(&self->wake);
}

/* Without `lateness`, it gives up and returns false when it is first idle, if that is wanted. */
static inline ALWAYS_INLINE bool poll_until_done(struct waiter *self, struct lateness *lateness)
{
    struct backoff backoff = {0};
    for (;;) {
        bool moved = take_turn(true);
        if (unlikely(!list_is_empty(&main_channel.followers)))
            wake_finished_followers();
        if (lateness)
            lateness_look(lateness, self->condition, self->subject);
        if (self->condition->holds(self->subject))
            return true;
        if (!moved && !lateness && MEASURES_LATENESS(lateness_is_wanted))
            return false;
        if (unlikely(transports.has_channels) && (moved || !backoff.spins))
            channels.recalls = 0;
        if (!moved &&
            (unlikely(transports.has_channels && channels.recalls >= RECALLS_BEFORE_SLEEP) || !backoff_spend(&backoff)))
            sleep_as_poller(self);
        else if (moved || (backoff.spins > backoff_policy.spins && transports.sockets > 0 && transports_poll_sockets()))
            backoff_renew(&backoff);
    }
}

static COLD NOINLINE void poll_for_profile(struct waiter *self)
{
    poll_until_done(self, lateness_own());
}

void progress_wait_for(const struct condition *condition, void *subject)
{
    struct waiter self;
    self.condition = condition;
    self.subject = subject;
    self.thread = __builtin_thread_pointer();
    self.knows_channels = false;
    while (!condition->holds(subject)) {
        /* The poller itself gets here again if a user's function, run by a task, waits. */
        struct waiter *outer = main_channel.poller;
        if (unlikely(outer && outer->thread != self.thread)) {
            sleep_as_follower(&self);
            continue;
        }
        main_channel.poller = &self;
        if (unlikely(transports.has_channels))
            channels.asked = 0;
        if (!poll_until_done(&self, NULL))
            poll_for_profile(&self);
        main_channel.poller = outer;
        break;
    }
    if (unlikely(!list_is_empty(&main_channel.followers)) && !main_channel.poller)
        wake_follower(main_channel.followers.next);
}
