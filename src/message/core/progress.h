/* Progress, and the one loop in which the library waits. */
#pragma once

#include "message/core/request.h"
#include "transport/shared_memory.h"

struct wait_report;

/* Work that progress does after polling the transports. It may send and call user code, but must not wait. */
struct task {
    struct list link;
    void (*run)(struct task *task);
    bool suits_service; /* it calls no user code and keeps the lock, so the service thread may run it too */
};

/* Whether progress has something to do besides polling the host's queue. A path that does not go through progress must
 * not starve it. */
static inline bool progress_has_work(void)
{
    return !list_is_empty(&main_channel.busy_peers) || !list_is_empty(&main_channel.deferred_tasks) ||
           transports_need_turns();
}

/* Whether a turn of progress would find nothing to do. */
static inline bool progress_is_idle(void)
{
    return !shared_memory_peek() && !progress_has_work();
}

/* Whether it has something to do outside the channels. A thread inside a channel may ask. */
static inline bool progress_needs_library(void)
{
    return shared_memory_peek() || !list_is_empty(&main_channel.busy_peers) ||
           !list_is_empty(&main_channel.deferred_tasks) || transports.sockets;
}

/* A bit for each channel. */
typedef unsigned channel_set;

static inline channel_set channel_set_of(const struct comm *comm)
{
    return comm ? 1U << context_channel(comm->context) : 0;
}

/* What a call waits or tests for. Any thread may call these on the call's subject, under the lock. Only `holds` is
 * required; the rest serve waits that last. */
struct condition {
    bool (*holds)(void *subject);
    /* The first request that keeps it from holding, or null. */
    struct request *(*awaited)(void *subject);
    /* Whether only lost peers could make it hold. The awaited request, which must be a posted receive, then fails. */
    bool (*is_hopeless)(void *subject);
    /* Puts a wait that is for no request into words. */
    void (*describe)(void *subject, struct wait_report *report);
    /* The channels in which a send or a receive of another thread's could make it hold. If one is left out, that may go
     * unnoticed for a millisecond. */
    channel_set (*channels)(void *subject);
    bool awaits_no_send; /* so a report must not blame one that happens to be unmatched */
};

/* Its subject is a request. */
extern HIDDEN const struct condition request_is_over;

/* For a wait that ends once a counter has reached a value, though other threads may go on adding work. */
struct count_goal {
    const uint64_t *counter;
    uint64_t value;
};

static inline bool count_is_reached(void *subject)
{
    const struct count_goal *goal = subject;
    return *goal->counter >= goal->value;
}

enum { LONG_WAIT_MS = 500 };
#define NEVER_AGAIN INT64_MAX

/* Is told of sleeps that have lasted for LONG_WAIT_MS, and of tests that fail. */
struct wait_observer {
    /* `waiters` counts the threads that wait in MPI. `received` was read before the last look at their conditions.
     * Returns the value of `waited_ms` at which to call it again, or NEVER_AGAIN. */
    int64_t (*asleep)(const struct condition *condition, void *subject, int waiters, uint64_t received,
                      int64_t waited_ms);
    void (*awake)(void);
    /* Returns how many failures to let pass before calling it again. */
    unsigned (*test_failed)(const struct condition *condition, void *subject);
};

/* Has `task`, which must not be queued already, run once. */
void progress_defer(struct task *task);

static inline bool progress_overlaps(void)
{
    return atomic_load_explicit(&service_thread.is_reminded, memory_order_relaxed);
}

/* For a call that returns with a request still active: has the work go on if the program then computes. */
static inline void progress_overlap(void)
{
    if (unlikely(!progress_overlaps()))
        transports_overlap();
}

/* These two are for the service thread; see struct transport_client. */
struct workload progress_workload(void);
bool progress_in_service(void);

/* For a checkpoint, whose thread keeps the lock: these take frames, but send no backlog and run no task. */
bool progress_serve(void) COLD;
void progress_serve_until(bool (*holds)(void *subject), void *subject) COLD;

/* Those of all the conditions that threads wait for. */
channel_set progress_awaited_channels(void);

/* Makes progress once, for a call that must not wait. */
void progress_poll(void);

/* The same for a call that is made very often: it may leave the sockets for a later one. */
void progress_keep_up(void);

/* Makes a thread that sleeps in progress_wait look again. */
void progress_interrupt(void);

/* For the condition of a wait that time can end. False until the clock reaches `deadline`, and no sleep outlasts it. */
bool progress_has_reached(int64_t deadline);

/* For a test or probe: makes progress until the condition holds or nothing moves, and says which. In the second case
 * it yields the CPU if that is oversubscribed. */
bool progress_try(const struct condition *condition, void *subject);

/* Makes progress until the condition holds, dropping the lock meanwhile. */
void progress_wait_for(const struct condition *condition, void *subject);

static inline void progress_wait(bool (*holds)(void *subject), void *subject)
{
    progress_wait_for(&(struct condition){.holds = holds}, subject);
}

/* In a stream the next frame is there already, and completes the request (row "message rate"). */
static inline bool request_ends_at_once(const struct request *request)
{
    return !progress_has_work() && shared_memory_poll() && request->phase != REQUEST_ACTIVE;
}

static inline void request_wait(struct request *request)
{
    if (request->phase == REQUEST_ACTIVE && !request_ends_at_once(request))
        progress_wait_for(&request_is_over, request);
}
