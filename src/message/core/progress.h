/* Progress, and the one loop in which the library waits. */
#pragma once

#include "base/list.h"
#include "message/core/request.h"
#include "transport/shared_memory.h"

/* Work that progress does after polling the transports. It may send and call user code, but must not wait. */
struct task {
    struct list link;
    void (*run)(struct task *task);
};

extern HIDDEN struct list deferred_tasks, busy_peers;

/* From messages_start to messages_stop. */
extern HIDDEN bool progress_is_possible;

/* Whether progress has something to do besides polling the host's queue. A path that does not go through progress must
 * not starve it. */
static inline bool progress_has_work(void)
{
    return !list_is_empty(&busy_peers) || !list_is_empty(&deferred_tasks) || transports_need_turns();
}

/* Whether a turn of progress would find nothing to do. */
static inline bool progress_is_idle(void)
{
    return !shared_memory_peek() && !progress_has_work();
}

/* What a call waits or tests for. */
struct condition {
    bool (*done)(void *subject);
    void *subject;
};

/* Has `task`, which must not be queued already, run once. */
void progress_defer(struct task *task);

/* If set, it is called before each sleep, and by a failing test once a peer is lost. It returns whether it has changed
 * anything. */
extern HIDDEN bool (*progress_before_sleep)(void);

/* Makes progress once, for a call that must not wait. */
void progress_poll(void);

/* The same for a call that is made very often: it may leave the sockets for a later one. */
void progress_keep_up(void);

/* Makes a thread that sleeps in progress_wait look again. */
void progress_interrupt(void);

/* For the condition of a wait that time can end. False until the clock reaches `deadline`, and no sleep outlasts it. */
bool progress_has_reached(int64_t deadline);

/* Whether the present sleep has such a deadline. */
bool progress_has_deadline(void);

/* For a test or probe: makes progress until `done(subject)` or until nothing moves, and says which. In the second case
 * it lets another rank have a crowded CPU. */
bool progress_try(bool (*done)(void *subject), void *subject);

/* Makes progress until `done(subject)`, dropping the lock meanwhile. Any thread may call `done`, under the lock. */
void progress_wait(bool (*done)(void *subject), void *subject);

/* In a stream the next frame is there already, and completes the request (row stream-8). */
static inline void request_wait(struct request *request)
{
    if (request->phase == REQUEST_ACTIVE &&
        (progress_has_work() || !shared_memory_poll() || request->phase == REQUEST_ACTIVE))
        progress_wait(request_is_over, request);
}
