/* Mending a segment after a member's death. tests/model/death.pml checks it with a death at every step.
 *
 * A sender writes a position into its lane before it tries to claim it, and leaves it there until the slot is stamped.
 * So a claimed slot that no living member's lane names, and that has no stamp after that look, will never be filled.
 * A sender that is slow or stopped is waited for, even if it is about to lose its claim.
 *
 * Cells need no mending: those that a member takes with it are in its cache, its hand or its queue, and the pool has
 * that many for each member. */
#include "transport/shm/shm.h"

/* Until the main queue is mended it counts as a socket, which sends every poll past the test for mending. */
void shm_note_death(int member)
{
    struct shm_queue *dead = &shm_host.queues[member];
    atomic_store(&dead->is_dead, true);
    if (atomic_exchange(&dead->is_among_sleepers, false))
        atomic_fetch_sub(&shm_host.commons->sleepers, 1);
    transports.sockets += !shm_needs_mending(&shm_host);
    atomic_fetch_add(&shm_host.deaths, 1);
}

/* How far ahead of the owner's position the first claim is that a living member may have, or else the ticket. */
static uint64_t distance_to_living_claim(const struct shm_segment *segment, uint64_t ticket)
{
    uint64_t distance = ticket - segment->position;
    for (int member = 0; member < segment->members && distance; member++) {
        /* Acquires the stamp of the member's previous claim. */
        uint64_t mark =
            atomic_load_explicit(&shm_lane(segment, member, segment->own_member)->mark, memory_order_acquire);
        uint64_t ahead = mark - shm_mark(segment->position);
        if (mark && ahead < distance && !atomic_load(&shm_host.queues[member].is_dead))
            distance = ahead;
    }
    return distance;
}

/* Nobody knows whether a dead claim included a cell, but the next mark or stamp gives the whole position behind it. */
static uint64_t end_of_dead_claims(const struct shm_segment *segment, uint64_t ticket)
{
    uint64_t end = segment->position + distance_to_living_claim(segment, ticket);
    for (uint64_t slot = segment->position & -SHM_ONE_SLOT; slot != (end & -SHM_ONE_SLOT); slot += SHM_ONE_SLOT) {
        _Atomic uint32_t *place = &shm_slot_at(segment->own, slot)->stamp;
        uint32_t stamp = atomic_load_explicit(place, memory_order_acquire);
        if (shm_stamp_is_for(stamp, (uint32_t)(slot >> SHM_SLOT_SHIFT)))
            return slot + (uint16_t)(stamp - 1);
        atomic_store_explicit(place, 0, memory_order_relaxed); /* or an old stamp could come round again */
    }
    return end;
}

bool shm_mend(struct shm_segment *segment)
{
    /* Acquires the marks of all claims so far. */
    uint64_t ticket = atomic_load_explicit(&segment->own->ticket, memory_order_acquire) & ~(uint64_t)SHM_WAKE_BIT;
    if (segment->deaths_seen != shm_host.deaths) {
        segment->deaths_seen = shm_host.deaths;
        segment->mend_until = ticket;
    }
    if ((int64_t)(segment->mend_until - segment->position) <= 0) {
        segment->deaths_mended = segment->deaths_seen;
        transports.sockets -= segment == &shm_host;
        return false;
    }
    uint64_t end = shm_peek(segment) ? segment->position : end_of_dead_claims(segment, ticket);
    if (end == segment->position)
        return false;
    segment->position = end;
    shm_publish_freed(segment);
    return true;
}
