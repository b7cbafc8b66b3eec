/* The service thread. It sleeps until a background watch or a timer needs it. While there is work that cannot wait for
 * the program's next call, it also makes progress whenever the program does not. */
#pragma once

#include "base/list.h"

#include <pthread.h>
#include <stdatomic.h>

struct timer {
    struct list link; /* zeroed while it is not set */
    int64_t due;
    void (*ring)(struct timer *timer);
};

enum async_progress {
    ASYNC_PROGRESS_UNNEEDED,
    ASYNC_PROGRESS_SOON,     /* look again after a nap */
    ASYNC_PROGRESS_ARMED,    /* the foreground set will show when there is more to do */
    ASYNC_PROGRESS_RELIEVED, /* a thread of the program sleeps on the foreground set */
    ASYNC_PROGRESS_IDLE      /* the same, and it has had nothing to do */
};

/* What can be told without the lock. */
struct service_glance {
    unsigned progress; /* changes while the program makes progress */
    bool is_in_mpi;    /* a thread of the program is inside a call, and awake */
    bool has_work;     /* there is something for the service thread to do, unless the program does it */
};

struct service_client {
    struct service_glance (*glance)(void);
    enum async_progress (*make_progress)(void); /* runs under the lock */
};

struct service {
    /* The program has started nonblocking operations lately, and the thread knows. */
    atomic_bool is_reminded;
    atomic_uint program_turns; /* the program's turns of progress, which the thread reads without the lock */
    atomic_bool is_strict;     /* if not, the thread naps for longer while the program is active, until service_urge */
    atomic_bool is_stopping, timers_changed;
    _Atomic enum { POLL_RATE_NORMAL, POLL_RATE_URGED, POLL_RATE_RELAXED } poll_rate;
    bool is_running, has_idled;
    pthread_t thread;
    int wakeup;          /* an eventfd; -1 while the background set is closed */
    atomic_int requests; /* see service_listen; or -1 */
    void (*on_request)(void);
    void (*before_turn)(void), (*after_turn)(void); /* for checking mode; both or neither are null */
    const struct service_client *client;
    int64_t long_nap;
    enum async_progress mode;
    struct list timers; /* the earliest first; they belong to their setters, and outlast the thread */
};

extern HIDDEN struct service service_thread;

/* Does nothing if the thread runs. */
void service_start(const struct service_client *client);

/* The same, but returns false rather than die if the process has no room for the thread. */
bool service_try_start(const struct service_client *client);

/* Has the thread, which this may start, also sleep on the descriptor `requests`. When that is readable, `on_request`
 * runs under the lock and outside all watches, so it may close the sets. False if there is no room for the thread. */
bool service_listen(const struct service_client *client, int requests, void (*on_request)(void));

/* Once `requests` is -1 again: ends the thread unless something else has asked for it, dropping the lock for a moment.
 */
void service_end_listening(void);

/* For the thread itself: runs the watches that are ready and the timers that are due, and says whether any acted. */
bool service_dispatch(void);

/* Sets the length of its naps by the ranks on this host. */
void service_pace(void);

/* For a forked child, in which the thread does not exist. */
void service_forget_listening(void);

/* Whether the caller is the service thread, and has found nothing to do beside a sleeper. */
bool service_has_idled(void);

/* Ends the thread, dropping the lock for a moment. Watches and timers may be removed until service_close. */
void service_stop(void);
void service_close(void);

/* Has the thread call `make_progress` once the program has made no progress for a moment. */
void service_attend(void);

/* Has the thread call `make_progress` whatever the program does. */
void service_take_turn_now(void);

/* service_attend for what the program leaves unsent. */
void service_urge(void);

/* For a thread of the program that polls or has woken: it may take a wake-up that was meant for the service thread. */
void service_resume(void);

void timer_set(struct timer *timer, int64_t nanoseconds);
void timer_cancel(struct timer *timer);

/* A timer that only says when it has run out. Zeroed, it never does. */
struct deadline {
    struct timer timer;
    double seconds;
    bool has_passed;
};

void deadline_set(struct deadline *deadline, double seconds);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->link.next;
}
