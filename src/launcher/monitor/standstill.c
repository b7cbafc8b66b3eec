/* Keeps each rank's latest standing, and tells a deadlock or a stall from them. */
#include "launcher/monitor/standstill.h"

#include "base/clock.h"
#include "base/flag.h"
#include "base/memory.h"
#include "base/text.h"

void standstill_init(struct standstill *standstill, int size)
{
    *standstill = (struct standstill){.ranks = allocate_zeroed((size_t)size, sizeof *standstill->ranks), .size = size};
}

static bool is_settled(const struct rank_view *view)
{
    return view->has_ended || (view->standing && view->standing->is_certain);
}

static struct rank_view *forget(struct standstill *standstill, int rank)
{
    struct rank_view *view = &standstill->ranks[rank];
    standstill->settled -= is_settled(view);
    standstill->changes++;
    free(view->standing);
    view->standing = NULL;
    return view;
}

void standstill_hear(struct standstill *standstill, int rank, const struct standing *standing, int64_t now)
{
    struct rank_view *view = forget(standstill, rank);
    standstill->balance -= view->signals_sent - view->signals_received;
    view->signals_sent = standing->signals_sent;
    view->signals_received = standing->signals_received;
    standstill->balance += view->signals_sent - view->signals_received;
    view->heard_at = now;
    if (standing->posture != POSTURE_COMPUTING && !view->has_ended) {
        struct standing *kept = view->standing = duplicate(standing, 1, sizeof *standing);
        TERMINATE(kept->call), TERMINATE(kept->subject), TERMINATE(kept->near_miss), TERMINATE(kept->site);
        flag_mend(&kept->is_certain), flag_mend(&kept->has_open_port), flag_mend(&kept->is_collective);
        kept->waited_ms = min64(max64(kept->waited_ms, 0), INT64_MAX / MILLISECOND);
        if (kept->peer < 0 || kept->peer >= standstill->size)
            kept->peer = NOBODY;
    }
    standstill->settled += is_settled(view);
}

void standstill_hear_end(struct standstill *standstill, int rank)
{
    forget(standstill, rank)->has_ended = true;
    standstill->settled++;
}

const struct standing *standstill_wait_of(const struct standstill *standstill, int rank, int64_t now)
{
    const struct rank_view *view = &standstill->ranks[rank];
    bool has_lapsed = view->standing && view->standing->posture == POSTURE_POLLING &&
                      now - view->heard_at > 2 * POLLING_REPEAT_SECONDS * SECOND;
    return has_lapsed ? NULL : view->standing;
}

int64_t standstill_waited_ms(const struct standstill *standstill, int rank, int64_t now)
{
    const struct standing *standing = standstill_wait_of(standstill, rank, now);
    return standing ? standing->waited_ms + (now - standstill->ranks[rank].heard_at) / MILLISECOND : 0;
}

bool standstill_is_deadlock(const struct standstill *standstill)
{
    if (standstill->settled < standstill->size || standstill->balance != 0)
        return false;
    bool is_anyone_left = false;
    const struct rank_view *first = NULL;
    for (const struct rank_view *view = standstill->ranks; view < standstill->ranks + standstill->size; view++) {
        if (view->has_ended && view->round == 0) /* It has never used MPI. */
            continue;
        /* Each program counts from zero, so what an earlier one has sent is missing from the balance. */
        first = first ? first : view;
        if (view->round != first->round)
            return false;
        is_anyone_left |= !view->has_ended;
    }
    return is_anyone_left;
}

int64_t standstill_stalled_ms(const struct standstill *standstill, int64_t now)
{
    int64_t shortest = INT64_MAX;
    for (int rank = 0; rank < standstill->size; rank++) {
        const struct standing *standing = standstill_wait_of(standstill, rank, now);
        if (standstill->ranks[rank].has_ended)
            continue;
        if (!standing || standing->has_open_port)
            return 0;
        shortest = min64(shortest, standstill_waited_ms(standstill, rank, now));
    }
    return shortest == INT64_MAX ? 0 : shortest;
}
