/* Closing and opening member areas for a checkpoint, which must not wait for members that compute.
 *
 * A call that all members have entered ends soon by itself. One that some have not is still in its first step, and is
 * withdrawn. A schedule goes on with a private copy of its staging buffers. Each member publishes how many calls it has
 * begun, and only later ones than any of those use areas again. */
#include "collective/checkpoint.h"

#include "collective/call.h"
#include "collective/shm_area.h"

#include <string.h>

enum readiness collectives_readiness(void)
{
    for (int index = 0; index < MEMBER_AREAS; index++) {
        const struct area_lease *lease = area_leases.held[index];
        if (lease)
            atomic_store(&shm_area_own_state(lease)->entered, lease->area ? lease->area->number : 0);
    }
    return READY;
}

/* False if all members have entered the call. */
static bool withdraw(struct shm_area *area)
{
    bool all_have_entered = true;
    for (int rank = 0; rank < area->size; rank++)
        all_have_entered &= atomic_load(&area->members[rank].state->entered) >= area->number;
    if (all_have_entered || area->is_retired)
        return false;
    memcpy(area->withdrawn_input, shm_area_slot_at(area, area->rank, area->step)->data, COPY_SMALL_LIMIT);
    shm_area_take_back_step(area);
    return area->is_withdrawn = true;
}

bool collectives_quiesce(void)
{
    bool is_idle = true;
    area_leases.are_closed = true;
    for (int index = 0; index < MEMBER_AREAS; index++) {
        struct area_lease *lease = area_leases.held[index];
        if (!lease)
            continue;
        atomic_store(&shm_area_own_state(lease)->begun, lease->comm->collectives[false]);
        if (lease->area && lease->area->is_awaited && !lease->area->is_withdrawn)
            is_idle &= withdraw(lease->area);
        for (size_t buffer = 0; buffer < 2 && lease->staging[buffer]; buffer++)
            engine_move_staging(lease->comm, lease->staging[buffer], private_staging(lease) + buffer * SEGMENT_BYTES);
        shm_area_close(lease);
    }
    return checkpoint_barrier(is_idle, NULL);
}

void collectives_go_on(void)
{
    area_leases.are_closed = false;
    for (int index = 0; index < MEMBER_AREAS; index++) {
        struct area_lease *lease = area_leases.held[index];
        if (lease)
            lease->may_open = lease->is_agreed && comm_is_whole(lease->comm);
    }
}

static void claim_if_lacking(struct comm *comm, void *unused UNUSED)
{
    if (comm->lease && comm->lease->index < 0 && comm_is_whole(comm))
        (void)shm_area_claim(comm->lease);
}

/* Communicators that had an area come first, since all their members found room for it. */
void collectives_resume(void)
{
    struct area_leases former = area_leases;
    memset(area_leases.held, 0, sizeof area_leases.held);
    for (int index = 0; index < MEMBER_AREAS; index++) {
        if (!former.held[index])
            continue;
        former.held[index]->index = -1;
        claim_if_lacking(former.held[index]->comm, NULL);
    }
    comms_visit(claim_if_lacking, NULL);
    collectives_go_on();
}
