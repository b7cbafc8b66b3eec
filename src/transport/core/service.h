/* The service thread. It sleeps until a background watch or a timer needs it. While there is work that cannot wait for
 * the program's next call, it also stands in for the program whenever that makes no progress itself. */
#pragma once

#include "base/list.h"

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

/* Counts the program's turns of progress, so that the service thread can see them without the lock. */
extern HIDDEN atomic_uint service_program_turns;

/* Later calls do nothing. `make_progress` runs under the lock. */
void service_start(enum async_progress (*make_progress)(void));

bool service_is_running(void);

/* Whether the caller is the service thread, and has found nothing to do beside a sleeper. */
bool service_has_idled(void);

/* Ends the thread, dropping the lock for a moment. Watches and timers may be removed until service_close. */
void service_stop(void);
void service_close(void);

/* Has the thread call `async_progress` once the program has made no progress for a moment. */
void service_attend(void);

/* While this is set and the program is active, the thread naps for longer, until service_urge. That is service_attend
 * for what the program leaves unsent. */
extern HIDDEN atomic_bool service_may_relax;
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
