/* Passive-target locks. The queue is in the guard of a mapped window, where a lock that nobody waits for is taken with
 * one compare-and-swap. In any other window, the target keeps the queue. */
#include "window/passive_lock.h"

#include "base/memory.h"
#include "message/core/backoff.h"
#include "window/failure.h"
#include "window/mapping.h"
#include "window/remote.h"

/* A guard's `lock` is the queue's `holders` and these two flags. Either flag turns the fast path off. */
enum { HAS_WAITERS = 1 << 30 };
#define QUEUE_IN_USE (1U << 31)

/* A waiter tries this long to take the lock out of turn, since a handover in turn to a preempted rank takes a hundred
 * times as long as a short epoch. Bench row: "allocated contended lock and put 8 B". */
enum { TIME_BEFORE_QUEUEING = 100 * MICROSECOND };

#define NEVER INT64_MAX

static inline bool try_lock(struct guard *guard, bool exclusive)
{
    uint32_t seen = atomic_load_explicit(&guard->lock, memory_order_relaxed);
    while (exclusive ? !seen : seen < HELD_EXCLUSIVELY)
        if (atomic_compare_exchange_weak(&guard->lock, &seen, exclusive ? HELD_EXCLUSIVELY : seen + 1))
            return true;
    return false;
}

static inline bool try_unlock(struct guard *guard)
{
    uint32_t seen = atomic_load_explicit(&guard->lock, memory_order_relaxed);
    while (seen <= HELD_EXCLUSIVELY)
        if (atomic_compare_exchange_weak(&guard->lock, &seen, seen == HELD_EXCLUSIVELY ? 0 : seen - 1))
            return true;
    return false;
}

/* Null if the window has broken meanwhile. */
static struct lock_queue *open_queue(struct win *win, struct guard *guard)
{
    uint32_t seen;
    for (unsigned spins = 0; (seen = atomic_fetch_or(&guard->lock, QUEUE_IN_USE)) & QUEUE_IN_USE; spins++)
        if (!window_relax(win, spins))
            return NULL;
    queue_of(guard)->holders = seen & ~(uint32_t)HAS_WAITERS;
    return queue_of(guard);
}

static void close_queue(const struct win *win, struct guard *guard, const struct grants *grants)
{
    const struct lock_queue *queue = queue_of(guard);
    atomic_store(&guard->lock, queue->holders | (queue->shared_waiters || queue->exclusive_waiters ? HAS_WAITERS : 0));
    for (int i = 0; i < grants->count; i++)
        if (grants->ranks[i] != win->comm->rank)
            window_send(win, grants->ranks[i], VERB_WAKE_UP, NULL, 0);
}

/* A shared request does not spin while others queue behind shared holders: the queue may admit it at once. */
static bool keep_trying(const struct win *win, int rank, bool exclusive)
{
    struct guard *guard = guard_of(win, rank);
    struct backoff backoff = {0};
    for (int64_t end = clock_nanoseconds() + TIME_BEFORE_QUEUEING; !try_lock(guard, exclusive);) {
        uint32_t seen = atomic_load_explicit(&guard->lock, memory_order_relaxed);
        if ((!exclusive && (seen & (HAS_WAITERS | HELD_EXCLUSIVELY)) == HAS_WAITERS) ||
            (backoff.spins >= backoff_policy.spins && clock_nanoseconds() >= end) || !backoff_spend(&backoff) ||
            !win->mapping)
            return false;
    }
    return true;
}

static void note_for_unlock_all(struct win *win, struct target *target)
{
    if (win->is_locked_all) {
        target->locked_before = win->last_locked;
        win->last_locked = target;
    }
}

static void request_lock(struct win *win, int rank, bool exclusive)
{
    struct target *target = &win->targets[rank];
    bool is_taken = win->mapping && keep_trying(win, rank, exclusive);
    target->lock = LOCK_ASKED;
    target->insist_at = 0;
    if (is_taken)
        return;
    if (!win->mapping) {
        note_for_unlock_all(win, target);
        window_send(win, rank, exclusive ? VERB_LOCK_EXCLUSIVE : VERB_LOCK_SHARED, NULL, 0);
        return;
    }
    struct guard *guard = guard_of(win, rank);
    struct grants grants = {win->granted_ranks, 0};
    int64_t now = clock_nanoseconds();
    struct lock_queue *queue = open_queue(win, guard);
    if (!queue)
        return;
    int64_t delay = lock_queue_request(queue, win->comm->rank, exclusive, now, &grants);
    close_queue(win, guard, &grants);
    target->insist_at = delay ? now + delay : 0;
}

static void insist(struct win *win, int rank)
{
    win->targets[rank].insist_at = 0;
    if (!win->mapping) {
        window_send(win, rank, VERB_INSIST, NULL, 0);
        return;
    }
    struct guard *guard = guard_of(win, rank);
    struct grants grants = {win->granted_ranks, 0};
    struct lock_queue *queue = open_queue(win, guard);
    if (!queue)
        return;
    lock_queue_insist(queue, win->comm->rank, clock_nanoseconds(), &grants);
    close_queue(win, guard, &grants);
}

struct lock_wait {
    struct win *win;
    int rank;
    int64_t deadline;
};

static bool is_granted(const struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    if (win->mapping && !lock_queue_has_waiter(queue_of(guard_of(win, rank)), win->comm->rank))
        target->lock = LOCK_HELD;
    return target->lock == LOCK_HELD;
}

static bool is_time_to_insist(const struct target *target)
{
    return target->insist_at && progress_has_reached(target->insist_at);
}

static bool has_expired(void *deadline)
{
    return *(int64_t *)deadline != NEVER && progress_has_reached(*(int64_t *)deadline);
}

static bool is_time_to_act(void *subject)
{
    struct lock_wait *wait = subject;
    return is_granted(wait->win, wait->rank) || is_time_to_insist(&wait->win->targets[wait->rank]) ||
           has_expired(&wait->deadline);
}

/* At the deadline the request stays in the queue. */
static NOINLINE int wait_for_lock(struct win *win, int rank, bool exclusive, int64_t deadline)
{
    if (win->targets[rank].lock == LOCK_NONE)
        request_lock(win, rank, exclusive);
    int error = win->failure ? window_fail(win) : MPI_SUCCESS;
    while (!error && !is_granted(win, rank) && !has_expired(&deadline)) {
        if (is_time_to_insist(&win->targets[rank]))
            insist(win, rank);
        error = window_wait(win, is_time_to_act, &(struct lock_wait){win, rank, deadline});
    }
    return error;
}

static inline bool take_at_once(struct win *win, int rank, bool exclusive)
{
    if (!win->mapping || unlikely(!try_lock(guard_of(win, rank), exclusive)))
        return false;
    win->targets[rank].lock = LOCK_HELD;
    return true;
}

int passive_lock(struct win *win, int rank, bool exclusive)
{
    return take_at_once(win, rank, exclusive) ? MPI_SUCCESS : wait_for_lock(win, rank, exclusive, NEVER);
}

void passive_unlock_all(struct win *win)
{
    for (; win->last_locked; win->last_locked = win->last_locked->locked_before)
        passive_unlock(win, (int)(win->last_locked - win->targets));
    for (int rank = 0; win->mapping && rank < win->comm->size; rank++)
        if (win->targets[rank].lock != LOCK_NONE)
            passive_unlock(win, rank);
}

void passive_locks_leave_mapping(struct win *win)
{
    for (int rank = 0; rank < win->comm->size; rank++)
        if (win->targets[rank].lock != LOCK_NONE) {
            is_granted(win, rank);
            note_for_unlock_all(win, &win->targets[rank]);
        }
    struct guard *own = guard_of(win, win->comm->rank);
    win->lock_queue = duplicate(queue_of(own), 1, lock_queue_bytes(win->comm->size));
    win->lock_queue->holders = atomic_load(&own->lock) & ~(uint32_t)HAS_WAITERS;
}

/* For a window that has left its mapping during passive_lock_all. A request is not withdrawn by a message, which its
 * grant could cross. */
static COLD int lock_lazily_instead(struct win *win, int awaited)
{
    for (int rank = 0; rank < win->comm->size; rank++)
        if (win->targets[rank].lock == LOCK_HELD)
            passive_unlock(win, rank);
    if (win->targets[awaited].lock == LOCK_ASKED) {
        int error = wait_for_lock(win, awaited, false, NEVER);
        if (error)
            return error;
        passive_unlock(win, awaited);
    }
    win->last_locked = NULL;
    win->locks_lazily = true;
    return passive_lock(win, win->comm->rank, false);
}

/* The holder of one lock may be waiting for another that this rank has taken already. So when a lock does not come in
 * time, it releases all for as long again, waits for that one alone, and restarts with twice the timeout. */
int passive_lock_all(struct win *win)
{
    int error = MPI_SUCCESS;
    int64_t timeout = FIRST_PAUSE;
    for (int rank = 0; rank < win->comm->size && !error;) {
        const struct target *target = &win->targets[rank];
        if (target->lock != LOCK_HELD && !take_at_once(win, rank, false))
            error = wait_for_lock(win, rank, false, clock_nanoseconds() + timeout);
        if (error || target->lock == LOCK_HELD) {
            rank++;
            continue;
        }
        if (!win->mapping)
            return lock_lazily_instead(win, rank);
        passive_unlock_all(win);
        if (!(error = window_wait(win, has_expired, &(int64_t){clock_nanoseconds() + timeout}))) {
            error = passive_lock(win, rank, false);
            timeout *= 2;
            rank = 0;
        }
    }
    return error;
}

static NOINLINE void leave_queue(struct win *win, struct guard *guard)
{
    struct grants grants = {win->granted_ranks, 0};
    struct lock_queue *queue = open_queue(win, guard);
    if (!queue)
        return;
    lock_queue_leave(queue, win->comm->rank, &grants);
    close_queue(win, guard, &grants);
}

/* Also for a rank that still waits: it finds HAS_WAITERS set, or else has been granted the lock meanwhile. */
void passive_unlock(struct win *win, int rank)
{
    win->targets[rank].lock = LOCK_NONE;
    if (!win->mapping)
        remote_unlock(win, rank);
    else if (unlikely(!try_unlock(guard_of(win, rank))))
        leave_queue(win, guard_of(win, rank));
}
