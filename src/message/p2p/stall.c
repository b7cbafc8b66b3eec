/* Waits that a death cuts short. */
#include "message/p2p/stall.h"

#include "message/core/loss.h"
#include "object/error.h"

struct settling {
    const MPI_Request *handles;
    int count, at; /* all before `at` are over */
    bool waits, had_death;
    int death;         /* the request that showed one at the last look, or -1 */
    uint64_t failures; /* their count at that look, or 0 */
};

static struct request *request_in(const struct settling *all, int index, enum request_phase phase)
{
    struct request *request = object_find(OBJECT_REQUEST, (uintptr_t)all->handles[index]);
    return request && request->phase == phase ? request : NULL;
}

static bool shows_death(const struct settling *all, int index)
{
    const struct request *complete = request_in(all, index, REQUEST_COMPLETE),
                         *active = request_in(all, index, REQUEST_ACTIVE);
    return complete ? all->waits && complete->error == MPIX_ERR_PROC_FAILED : active && loss_of_stalled(active);
}

/* Whether it completes whatever the programs do. */
static bool is_ending(const struct request *request)
{
    enum transfer_stage stage = request->transfer.stage;
    return request->error || (request->comm && request->comm->is_revoked) ||
           (stage != TRANSFER_IDLE && stage != RECEIVE_POSTED && stage != SEND_AWAITING_CTS);
}

static struct request *awaited(void *subject)
{
    struct settling *all = subject;
    while (all->at < all->count && !request_in(all, all->at, REQUEST_ACTIVE))
        all->at++;
    return all->at < all->count ? request_in(all, all->at, REQUEST_ACTIVE) : NULL;
}

static bool is_settled(void *subject)
{
    struct settling *all = subject;
    if (!awaited(all))
        return true;
    if (all->failures != messaging.failures || (all->death >= 0 && !shows_death(all, all->death))) {
        all->failures = messaging.failures;
        for (all->death = all->count - 1; all->death >= 0 && !shows_death(all, all->death);)
            all->death--;
    }
    if (all->death < 0 && !all->had_death)
        return false;
    for (int i = all->at; i < all->count; i++)
        if (request_in(all, i, REQUEST_ACTIVE) && is_ending(request_in(all, i, REQUEST_ACTIVE)))
            return false;
    return true;
}

static bool is_hopeless(void *all)
{
    return awaited(all) && !is_settled(all) && loss_is_hopeless(awaited(all));
}

static channel_set channels_of(void *subject)
{
    struct settling *all = subject;
    channel_set set = 0;
    for (int i = all->at; i < all->count; i++)
        set |= request_in(all, i, REQUEST_ACTIVE) ? channel_set_of(request_in(all, i, REQUEST_ACTIVE)->comm) : 0;
    return set;
}

static bool reach(struct settling *all)
{
    static const struct condition settled = {
        .holds = is_settled, .awaited = awaited, .is_hopeless = is_hopeless, .channels = channels_of};
    if (!all->waits)
        return progress_try(&settled, all);
    progress_wait_for(&settled, all);
    return true;
}

bool stall_settle(int count, const MPI_Request *handles, bool waits, bool has_death)
{
    struct settling all = {.handles = handles, .count = count, .waits = waits, .had_death = has_death, .death = -1};
    bool has_settled = reach(&all);
    if (!has_settled || !awaited(&all))
        return has_settled;
    progress_poll(); /* What has arrived by now still counts. */
    return reach(&all);
}

int stall_report(const struct request *request)
{
    const char *why = loss_of_stalled(request); /* Another thread may have acknowledged it meanwhile. */
    request_blame(request);
    return fail(MPIX_ERR_PROC_FAILED_PENDING,
                "%s. The receive from MPI_ANY_SOURCE stays posted; call MPIX_Comm_ack_failed, and wait again",
                why ? why : "a process has failed");
}
