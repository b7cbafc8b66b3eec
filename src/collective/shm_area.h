/* A communicator's shared memory for collectives: an area for each member, which only that member writes. */
#pragma once

#include "object/comm.h"
#include "transport/shared_memory.h"

enum {
    AREA_LEVELS = 6, /* of radix 8, for all the ranks that a host can have */
    STAGING_BYTES = 128 << 10
};

struct sync_slot {
    alignas(CACHE_LINE) _Atomic uint64_t step;
    uint32_t signature;
    _Atomic int tag; /* of the collective, for a member that has taken messages for it instead */
    alignas(16) char data[COPY_SMALL_LIMIT];
};

/* Odd and even steps have their own halves. No member finishes a step before all have begun it, so what was written for
 * one step has been read by the time that anyone begins the next but one. */
struct member_area {
    struct sync_slot slots[AREA_LEVELS][2];
    alignas(CACHE_LINE) _Atomic int readers; /* members that have not released it yet */
    alignas(4096) char staging[2][STAGING_BYTES];
};

struct shm_area {
    struct comm *comm;
    uint64_t step;
    uint64_t number; /* of the current collective */
    int size, rank, radix;
    struct area_member {
        struct member_area *member_area;
        int member;
    } members[];
};

/* A sync slot that the member has written for `step`, or null if it is not at that step. */
static inline const struct sync_slot *shm_area_slot_at(const struct shm_area *area, int rank, uint64_t step)
{
    for (int number = 0, width = 1; width < area->size; width *= area->radix, number++) {
        const struct sync_slot *slot = &area->members[rank].member_area->slots[number][step % 2];
        if (atomic_load(&slot->step) == step)
            return slot;
    }
    return NULL;
}

struct shm_area *shm_area_negotiate(struct comm *comm);
void shm_area_release(struct comm *comm);

/* The communicator's area, or null. Every call counts as a use, so all members must make the same calls. */
static inline struct shm_area *shm_area_of(struct comm *comm)
{
    return likely(comm->area) ? comm->area : shm_area_negotiate(comm);
}
