/* Epochs. An origin never holds operations back: it waits until the target agrees, or after a fence, the target keeps
 * them until it does. */
#include "window/epoch.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/collective.h"
#include "message/core/backoff.h"
#include "message/core/loss.h"
#include "object/error.h"
#include "window/failure.h"
#include "window/passive_lock.h"
#include "window/remote.h"
#include "window/serve.h"

/* A fence of more members flushes instead. The counts must fit a byte each, and with one more, a slot. */
enum { COUNTED_FENCE_MEMBERS = SMALL_FRAME_BYTES - 1 };

/* A broken window seems to be in the wrong epoch for every call. */
static COLD int sync_error(struct win *win, const char *why)
{
    return win->failure ? window_fail(win) : fail(MPI_ERR_RMA_SYNC, "%s", why);
}

static int check_assertion(int assertion, int allowed)
{
    if (!(assertion & ~allowed))
        return MPI_SUCCESS;
    return fail(MPI_ERR_ASSERT, "assert is %d, which holds a mode that this call does not take", assertion);
}

static inline ALWAYS_INLINE int check_no_access(struct win *win, bool allows_locks)
{
    if (win->has_started)
        return sync_error(win, "the epoch of MPI_Win_start is still open; call MPI_Win_complete first");
    if (win->is_locked_all)
        return sync_error(win, "the epoch of MPI_Win_lock_all is still open; call MPI_Win_unlock_all first");
    if (win->lock_count && !allows_locks)
        return sync_error(win, "an epoch of MPI_Win_lock is still open; call MPI_Win_unlock first");
    return MPI_SUCCESS;
}

/* A fence opens an epoch only if operations follow it. */
static int leave_fence(struct win *win)
{
    if (win->has_fence_operations)
        return sync_error(win, "operations since the last MPI_Win_fence are still open; call it again first");
    win->after_fence = false;
    return MPI_SUCCESS;
}

static int check_no_exposure(struct win *win)
{
    return win->has_posted || win->failure
               ? sync_error(win, "the epoch of MPI_Win_post is still open; call MPI_Win_wait first")
               : MPI_SUCCESS;
}

int epoch_admit_slowly(struct win *win, int rank)
{
    if (win->is_locked_all)
        return passive_lock(win, rank, false);
    win->has_fence_operations = win->after_fence;
    if (win->after_fence)
        return MPI_SUCCESS;
    if (win->failure)
        return window_fail(win);
    return fail(MPI_ERR_RMA_SYNC,
                "no epoch on rank %d is open; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first", rank);
}

static NOINLINE int take_turn(void)
{
    progress_keep_up();
    backoff_poll_failed();
    return MPI_SUCCESS;
}

/* Programs poll a window's memory with flushes, so every few calls make progress. Bench row: "allocated put 8 B". */
static inline int synchronize(void)
{
    enum { CALLS_PER_TURN = 16 };
    static unsigned calls;
    atomic_thread_fence(memory_order_seq_cst);
    return likely(++calls % CALLS_PER_TURN) ? MPI_SUCCESS : take_turn();
}

void epoch_sync(void)
{
    synchronize();
}

static NOINLINE int complete_remotely(struct win *win, int rank, bool at_target)
{
    int error = remote_complete(win, rank, at_target);
    synchronize();
    return error;
}

static inline int complete(struct win *win, int rank, bool at_target)
{
    return win->mapping ? synchronize() : complete_remotely(win, rank, at_target);
}

/* An error in an operation must not keep the others waiting. The barrier of a broken window fails at once. */
static int complete_and_barrier(struct win *win, enum form form)
{
    int error = complete(win, ANY, true);
    int barrier_error = collective_barrier(win->comm, form, NULL);
    if (unlikely(loss_is_class(barrier_error)))
        return window_pass_error(win, barrier_error);
    return error ? error : barrier_error;
}

static bool all_have_completed(void *win)
{
    return ((struct win *)win)->completions_awaited <= 0;
}

/* One exchange, in place of a flush and a barrier: VERB_COMPLETE follows the operations, and the members add up how
 * many of those each must wait for. They add up their counts of fences too, which shows if only some have passed one.
 */
static int count_completions(struct win *win)
{
    int size = win->comm->size, error = remote_drain(win, ANY);
    uint8_t marks[COUNTED_FENCE_MEMBERS + 1] = {0}, sums[COUNTED_FENCE_MEMBERS + 1];
    marks[size] = win->fences;
    remote_mark_busy_ranks(win, marks);
    atomic_thread_fence(memory_order_seq_cst);
    if (error || (error = collective_allreduce(marks, sums, size + 1, datatype_named(MPI_UINT8_T), op_named(MPI_SUM),
                                               win->comm, FORM_BLOCKING, NULL)))
        return window_pass_error(win, error);
    if (sums[size] != (uint8_t)(size * win->fences))
        return sync_error(win,
                          "only some members gave MPI_MODE_NOPRECEDE to an earlier MPI_Win_fence, or only some had "
                          "operations before it; give it on all members, and only where no operation precedes");
    win->completions_awaited += sums[win->comm->rank];
    for (int rank = 0; rank < size && !error; rank++)
        error = marks[rank] ? remote_hand_over(win, rank) : MPI_SUCCESS;
    return error || (error = window_wait(win, all_have_completed, win)) ? error : complete(win, ANY, false);
}

/* Whoever reaches the memory directly needs each fence to be a barrier. */
static bool is_reached_directly(const struct win *win)
{
    return win->mapping || win->overlaps_mapped;
}

/* The origin is told as well. */
static COLD int report_missed_write(struct win *win)
{
    int error = fail(MPI_ERR_OTHER, "%s", win->missed_write);
    window_forget_missed_write(win);
    return error;
}

/* Only replies tell of what a target has refused. The next epoch's RDMA would not wait for a target to serve
 * this one's messages, so an exposed window flushes first. */
static int close_fence_epoch(struct win *win)
{
    if (is_reached_directly(win) || win->may_refuse || win->comm->size > COUNTED_FENCE_MEMBERS)
        return complete_and_barrier(win, FORM_BLOCKING);
    int error = win->is_exposed ? complete(win, ANY, true) : MPI_SUCCESS;
    if (unlikely(win->failure))
        return window_fail(win);
    int count_error = count_completions(win); /* an error in an operation must not keep the others waiting */
    return count_error ? count_error : error;
}

int epoch_fence(int assertion, struct win *win)
{
    int error = check_assertion(assertion, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
    if (error || (error = check_no_access(win, false)) || (error = check_no_exposure(win)))
        return error;
    if (unlikely(win->missed_write) && !win->after_fence)
        window_forget_missed_write(win);
    /* Never two in a row, which bounds how far a member gets ahead. */
    win->has_passed_fence = assertion & MPI_MODE_NOPRECEDE && !win->has_passed_fence && !win->has_fence_operations &&
                            !is_reached_directly(win) && !settings.check;
    win->passed_fences += win->has_passed_fence;
    win->has_fence_operations = false;
    win->after_fence = !(assertion & MPI_MODE_NOSUCCEED);
    error = win->has_passed_fence ? MPI_SUCCESS : close_fence_epoch(win);
    if (unlikely(win->missed_write) && !error && !win->has_passed_fence)
        error = report_missed_write(win);
    if (!is_reached_directly(win) && error != MPI_ERR_NOT_SAME)
        window_leave_fence(win);
    return error;
}

int epoch_close_all(struct win *win)
{
    int error = check_no_access(win, false);
    if (error || (error = check_no_exposure(win)) || (error = leave_fence(win)))
        return error;
    remote_confirm_unlocks(win);
    return complete_and_barrier(win, FORM_INTERNAL);
}

/* Translates the group to ranks in the window. The caller frees `*ranks`. */
static int ranks_in_window(struct win *win, const struct group *group, int **ranks)
{
    *ranks = allocate((size_t)group->size, sizeof **ranks);
    for (int i = 0; i < group->size; i++) {
        (*ranks)[i] = group_rank_of(win->comm->group, group_peer(group, i));
        if ((*ranks)[i] == MPI_UNDEFINED) {
            free(*ranks);
            *ranks = NULL;
            return fail(MPI_ERR_GROUP, "rank %d of the group is no member of the window", i);
        }
    }
    return MPI_SUCCESS;
}

/* With MPI_MODE_NOCHECK on both sides, the posts are left out. */
int epoch_post(struct group *group, int assertion, struct win *win)
{
    int *ranks, error = check_assertion(assertion, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    if (error || (error = check_no_exposure(win)) || (error = leave_fence(win)) ||
        (error = ranks_in_window(win, group, &ranks)))
        return error;
    win->has_posted = true;
    if (unlikely(win->missed_write))
        window_forget_missed_write(win);
    win->completions_awaited += group->size;
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 0; i < group->size && !(assertion & MPI_MODE_NOCHECK); i++)
        window_send(win, ranks[i], VERB_POST, NULL, 0);
    free(ranks);
    return MPI_SUCCESS;
}

static bool has_posted(void *target)
{
    return ((struct target *)target)->posts > 0;
}

int epoch_start(struct group *group, int assertion, struct win *win)
{
    int error = check_assertion(assertion, MPI_MODE_NOCHECK);
    if (error || (error = check_no_access(win, false)) || (error = leave_fence(win)) ||
        (error = ranks_in_window(win, group, &win->started_ranks)))
        return error;
    win->has_started = true;
    win->started_count = group->size;
    for (int i = 0; i < group->size && !error; i++) {
        struct target *target = &win->targets[win->started_ranks[i]];
        target->access = ACCESS_STARTED;
        if (!(assertion & MPI_MODE_NOCHECK)) {
            error = window_wait(win, has_posted, target);
            target->posts--;
        }
    }
    return error;
}

/* VERB_COMPLETE arrives after the epoch's operations, so they need no acknowledgement. */
int epoch_complete(struct win *win)
{
    if (!win->has_started || win->failure)
        return sync_error(win, "no epoch of MPI_Win_start is open");
    int error = win->may_refuse || win->mapping ? complete(win, ANY, true) : remote_drain(win, ANY);
    if (unlikely(win->failure))
        return window_fail(win);
    for (int i = 0; i < win->started_count; i++) {
        win->targets[win->started_ranks[i]].access = ACCESS_NONE;
        window_send(win, win->started_ranks[i], VERB_COMPLETE, NULL, 0);
    }
    for (int i = 0; i < win->started_count && !error; i++)
        error = remote_hand_over(win, win->started_ranks[i]);
    if (!error && !win->mapping)
        error = complete(win, ANY, false);
    free(win->started_ranks);
    win->started_ranks = NULL;
    win->has_started = win->failure;
    return error;
}

int epoch_wait(struct win *win, int *flag)
{
    if (!win->has_posted)
        return sync_error(win, "no epoch of MPI_Win_post is open");
    static const struct condition completed = {.holds = all_have_completed, .awaits_no_send = true};
    if (flag && !(*flag = progress_try(&completed, win) || win->failure))
        return MPI_SUCCESS;
    win->has_posted = false;
    int error = window_wait(win, all_have_completed, win);
    return unlikely(win->missed_write) && !error ? report_missed_write(win) : error;
}

int epoch_lock(int type, int rank, int assertion, struct win *win)
{
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
        return fail(MPI_ERR_LOCKTYPE, "lock_type is %d, not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", type);
    int error = check_assertion(assertion, MPI_MODE_NOCHECK);
    if (error || rank == MPI_PROC_NULL || (error = check_no_access(win, true)))
        return error;
    if (rank < 0 || rank >= win->comm->size)
        return window_bad_rank(win, "rank", rank);
    if (win->targets[rank].access != ACCESS_NONE)
        return fail(MPI_ERR_RMA_SYNC, "this process has locked rank %d already", rank);
    error = leave_fence(win);
    if (error)
        return error;
    win->targets[rank].access = ACCESS_LOCKED;
    win->lock_count++;
    return assertion ? MPI_SUCCESS : passive_lock(win, rank, type == MPI_LOCK_EXCLUSIVE);
}

static COLD int not_locked(struct win *win, int rank)
{
    if ((unsigned)rank >= (unsigned)win->comm->size)
        return window_bad_rank(win, "rank", rank);
    if (win->failure)
        return window_fail(win);
    return fail(MPI_ERR_RMA_SYNC, "this process has not locked rank %d with MPI_Win_lock", rank);
}

int epoch_unlock(int rank, struct win *win)
{
    if (unlikely((unsigned)rank >= (unsigned)win->comm->size || win->targets[rank].access != ACCESS_LOCKED))
        return rank == MPI_PROC_NULL ? MPI_SUCCESS : not_locked(win, rank);
    int error = win->mapping ? MPI_SUCCESS : remote_drain(win, rank);
    if (error)
        return error;
    win->targets[rank].access = ACCESS_NONE;
    win->lock_count--;
    if (win->targets[rank].lock != LOCK_NONE)
        passive_unlock(win, rank);
    return complete(win, rank, true);
}

/* The program may load and store as soon as this returns, so memory that is directly accessible is locked now. */
int epoch_lock_all(int assertion, struct win *win)
{
    int error = check_assertion(assertion, MPI_MODE_NOCHECK);
    if (error || (error = check_no_access(win, false)) || (error = leave_fence(win)))
        return error;
    win->is_locked_all = true;
    win->locks_lazily = !assertion && !win->mapping;
    if (assertion)
        return MPI_SUCCESS;
    return win->mapping ? passive_lock_all(win) : passive_lock(win, win->comm->rank, false);
}

int epoch_unlock_all(struct win *win)
{
    if (!win->is_locked_all)
        return sync_error(win, "no epoch of MPI_Win_lock_all is open");
    int error = remote_drain(win, ANY);
    if (error)
        return error;
    win->is_locked_all = false;
    passive_unlock_all(win);
    return complete(win, ANY, true);
}

int epoch_flush(int rank, struct win *win, bool at_target)
{
    if (likely((unsigned)rank < (unsigned)win->comm->size &&
               (win->is_locked_all || win->targets[rank].access == ACCESS_LOCKED)))
        return complete(win, rank, at_target);
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : not_locked(win, rank);
}

int epoch_flush_all(struct win *win, bool at_target)
{
    if (!win->is_locked_all && !win->lock_count)
        return sync_error(win, "no passive-target epoch is open; call MPI_Win_lock or MPI_Win_lock_all first");
    return complete(win, ANY, at_target);
}
