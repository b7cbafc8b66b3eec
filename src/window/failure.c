/* Breaking a window, and leaving one that is broken. */
#include "window/failure.h"

#include "base/lock.h"
#include "base/memory.h"
#include "message/core/loss.h"
#include "message/p2p/revoke.h"
#include "object/error.h"
#include "object/error_code.h"
#include "window/rdma.h"
#include "window/remote.h"

#include <sched.h>
#include <stdio.h>

struct break_notice {
    uint64_t answer_to; /* the sender's token, if it waits for VERB_STOPPED; or 0 */
    int32_t error;
    char why[252];
};

int windows_in_flux;

static bool is_lost(const struct target *target)
{
    const struct peer *peer = main_channel.peers[target->peer];
    return peer && peer->loss;
}

/* A member that has no token here cannot have finished making the window. */
static void tell_members(struct win *win, bool wants_answers)
{
    struct break_notice notice = {wants_answers ? win->targets[win->comm->rank].exposure.token : 0,
                                  error_to_wire(win->failure_class), ""};
    (void)snprintf(notice.why, sizeof notice.why, "%s", win->failure);
    for (int rank = 0; rank < win->comm->size; rank++) {
        struct target *target = &win->targets[rank];
        if (rank == win->comm->rank || !target->exposure.token || is_lost(target))
            continue;
        target->may_access = wants_answers;
        window_send(win, rank, VERB_BROKEN, &notice, sizeof notice);
    }
}

static void shut_down(struct win *win, int error_class, const char *why)
{
    win->failure = duplicate_text(why);
    win->failure_class = error_class;
    win->open_token = 0;
    win->after_fence = win->has_fence_operations = win->is_locked_all = win->has_posted = false;
    win->has_started = true;
    win->lock_count = 0;
    for (int rank = 0; rank < win->comm->size; rank++)
        win->targets[rank].access = ACCESS_NONE;
    remote_forget_replies(win);
    comm_revoke_locally(win->comm); /* ends its collectives and bulk transfers */
}

/* Only of a death in its own job is every member sure to hear. */
void window_break(struct win *win, int error_class, const char *why)
{
    if (win->failure)
        return;
    object_retain(&win->object);
    shut_down(win, error_class, why);
    if (error_class != MPIX_ERR_PROC_FAILED || win->comm->group->has_external_peers)
        tell_members(win, false);
    object_release(&win->object);
}

static COLD void on_news(void)
{
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        struct win *win = (struct win *)object_table.slots[slot];
        if (win->object.kind != OBJECT_WIN)
            continue;
        const char *why;
        int error = win->failure ? MPI_SUCCESS : loss_of_collective(win->comm, &why);
        object_retain(&win->object);
        if (error)
            window_break(win, error, why);
        for (struct target *target = win->targets; win->copies && target < win->targets + win->comm->size; target++)
            if (target->copies && is_lost(target))
                rdma_forget_copies(win, target);
        object_release(&win->object);
    }
}

void window_watch_losses(void)
{
    static struct loss_listener listener = {.on_news = on_news};
    loss_listen(&listener);
}

static bool is_quiet(void *subject)
{
    const struct win *win = subject;
    return !win->bulk_parts && !win->copies;
}

int window_fail(struct win *win)
{
    progress_wait(is_quiet, win);
    return fail(win->failure_class, "%s", win->failure);
}

int window_pass_error(struct win *win, int error)
{
    if (loss_is_class(error))
        window_break(win, error, error_explanation());
    return win->failure ? window_fail(win) : error;
}

struct waiting {
    struct win *win;
    bool (*done)(void *subject);
    void *subject;
};

static bool is_done_or_broken(void *subject)
{
    struct waiting *waiting = subject;
    return waiting->done(waiting->subject) || waiting->win->failure;
}

int window_wait(struct win *win, bool (*done)(void *subject), void *subject)
{
    progress_wait_for(&(struct condition){.holds = is_done_or_broken, .awaits_no_send = true},
                      &(struct waiting){win, done, subject});
    return unlikely(win->failure) ? window_fail(win) : MPI_SUCCESS;
}

/* A holder never blocks, so a long spin means that it was preempted, or has died. The service thread, which hears of
 * deaths, needs the lock. */
bool window_relax(struct win *win, unsigned spins)
{
    enum { SPINS = 200, YIELDS_PER_POLL = 8 };
    if (spins < SPINS) {
        cpu_relax();
        return true;
    }
    windows_in_flux++;
    if (spins % YIELDS_PER_POLL == YIELDS_PER_POLL - 1)
        progress_poll();
    lock_release();
    sched_yield();
    lock_acquire();
    windows_in_flux--;
    return !win->failure;
}

static bool all_have_stopped(void *subject)
{
    const struct win *win = subject;
    for (const struct target *target = win->targets; target < win->targets + win->comm->size; target++)
        if (target->may_access && !is_lost(target))
            return false;
    return true;
}

/* Late requests are dropped, and an arena outlasts its users. But only the other members can stop their RDMA, and
 * their copies to a shared heap. */
void window_abandon(struct win *win)
{
    if (win->registration || (win->mapping && win->flavor == MPI_WIN_FLAVOR_CREATE))
        tell_members(win, true);
    progress_wait(all_have_stopped, win);
    progress_wait(is_quiet, win);
}

static void answer(int peer, uint64_t token)
{
    if (token)
        am_send(AM_WINDOW, &(struct active_message){peer, token, .argument = VERB_STOPPED});
}

void window_confirm_stop(struct target *target)
{
    answer(target->peer, target->awaits_stop ? target->exposure.token : 0);
    target->awaits_stop = false;
}

void window_on_notice(struct win *win, const struct active_message *message)
{
    bool is_meant = win && win->targets[win->comm->rank].exposure.token == message->subject;
    int rank = is_meant ? group_rank_of(win->comm->group, message->peer) : MPI_UNDEFINED;
    struct target *target = rank == MPI_UNDEFINED ? NULL : &win->targets[rank];
    struct break_notice notice;
    if (verb_of(message) == VERB_STOPPED && target)
        target->may_access = false;
    if (verb_of(message) != VERB_BROKEN || message->length != sizeof notice)
        return;
    memcpy(&notice, message->payload, sizeof notice);
    notice.why[sizeof notice.why - 1] = '\0';
    if (target && target->copies && notice.answer_to)
        target->awaits_stop = true;
    else
        answer(message->peer, notice.answer_to);
    if (target && !win->failure) {
        int error = error_from_wire(notice.error);
        object_retain(&win->object);
        shut_down(win, loss_is_class(error) ? error : loss_class(), notice.why);
        object_release(&win->object);
    }
}
