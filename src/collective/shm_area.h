/* A communicator's shared memory for collectives: an area for each member, which only that member writes. */
#pragma once

#include "base/copy.h"
#include "collective/member_groups.h"
#include "object/comm.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    MEMBER_AREAS = 8,
    AREA_LEVELS = 6,   /* of radix 8, for all the ranks that a host can have */
    FIRST_ATTEMPT = 8, /* uses; earlier would slow row "dup, barrier and free". After a refusal it doubles */
    STAGING_BYTES = 128 << 10
};

struct sync_slot {
    alignas(CACHE_LINE) _Atomic uint64_t step;
    uint32_t signature;
    _Atomic int tag; /* of the collective, for a member that has taken messages for it instead */
    alignas(16) char data[COPY_SMALL_LIMIT];
};

struct area_state {
    alignas(CACHE_LINE) _Atomic uint64_t claim; /* the token of the communicator that last had it; see shm_area.c */
    /* For which steps the member wants to be woken, though it is in none. Others write it too; see mismatch.c. */
    _Atomic int watch;
    _Atomic uint64_t holds[MEMBER_AREAS]; /* only in a member's first area: for each, a token that is in use, or 0 */
    struct cpu_locality locality;
    /* For a checkpoint: the number of the member's last call in the area, and how many blocking calls it had begun. */
    _Atomic uint64_t entered, begun;
};

enum { WATCH_NONE, WATCH_ANY, WATCH_TAG /* plus the tag of a blocking collective */ };

/* Odd and even steps have their own sync slots and staging buffers. No member finishes a step before all have begun it,
 * so what was written for one step has been read by the time that anyone begins the next but one. */
struct shm_area {
    struct comm *comm;
    uint64_t step;
    uint64_t number;         /* of the current collective */
    uint64_t next_alltoallv; /* until so many blocking collectives have started, those go by messages */
    int size, rank, radix;
    int slot_stride;   /* from one of a member's sync slots to its next */
    bool is_retired;   /* its communicator is doomed, so no call may begin or wait in it */
    bool is_awaited;   /* a call in it may have dropped the lock, or be making progress */
    bool is_withdrawn; /* by a checkpoint: that call must not look at any member's area, but begin again by messages */
    char withdrawn_input[COPY_SMALL_LIMIT];
    struct member_groups groups;
    struct area_member {
        struct sync_slot *slots;
        char *staging; /* two buffers */
        struct area_state *state;
        int member; /* of the segment */
    } members[];
};

/* The members' agreement to use areas wherever they share a host. It holds whatever a checkpoint does to the segment
 * and the placement, so that what they choose by it does not depend on when they choose. */
struct area_lease {
    struct comm *comm;
    int index; /* of this member's area, or -1 */
    bool is_agreed;
    bool stages;           /* the members of this one's first host plan their schedules with staging */
    bool may_open;         /* it has yet to look for the others' areas */
    struct shm_area *area; /* the communicator's; while that has none, what it had last */
    /* With `hosts`: two buffers that the members of this one's first host share, or else two of its own. */
    char *staging[2], *private_staging;
};

struct area_leases {
    struct area_lease *held[MEMBER_AREAS];
    bool are_closed; /* by a checkpoint */
};

extern HIDDEN struct area_leases area_leases;

static inline size_t shm_area_slot_row(const struct shm_area *area, int level, uint64_t step)
{
    return (size_t)(2 * level + (int)(step % 2)) * (size_t)area->slot_stride;
}

static inline struct sync_slot *shm_area_slot(const struct shm_area *area, int rank, int level, uint64_t step)
{
    return area->members[rank].slots + shm_area_slot_row(area, level, step);
}

/* A sync slot that the member has written for `step`, or null if it is not at that step. */
static inline const struct sync_slot *shm_area_slot_at(const struct shm_area *area, int rank, uint64_t step)
{
    for (int level = 0, width = 1; width < area->size; width *= area->radix, level++) {
        const struct sync_slot *slot = shm_area_slot(area, rank, level, step);
        if (atomic_load(&slot->step) == step)
            return slot;
    }
    return NULL;
}

/* Counts a use, so all members must make the same calls, and may give the communicator a lease and its `area`. On
 * several hosts, only calls that could use staging count. */
int shm_area_negotiate(struct comm *comm, bool for_staging, bool may_wait);

/* Whether the next use would try for a lease. */
static inline bool shm_area_attempt_is_due(const struct comm *comm)
{
    uint64_t uses = comm->shm_area_uses + 1;
    return !comm->lease && uses >= FIRST_ATTEMPT && !(uses & (uses - 1));
}

void shm_area_release(struct comm *comm);

/* Takes a free area for the lease, if its members can use one where they are now. False if they can, but none is free.
 */
bool shm_area_claim(struct area_lease *lease);
struct area_state *shm_area_own_state(const struct area_lease *lease);

/* Opening gives the communicator its `area`, or the lease its `staging`, if all members that need one have a claim.
 * That holds from the first call that none of them had begun at the last checkpoint, so all open for the same call. */
void shm_area_open(struct area_lease *lease) COLD;
void shm_area_close(struct area_lease *lease);

/* Takes back this member's slots of the current step, which no member can have finished. */
void shm_area_take_back_step(struct shm_area *area) COLD;

/* Takes the areas of all doomed communicators out of use, so that others can have them though these are never freed.
 * The schedules that point into them are abandoned by the same news. */
void shm_areas_retire(void) COLD;

/* For a call that counts no use. */
static inline struct shm_area *shm_area_if_any(struct comm *comm)
{
    if (!comm->area && comm->lease && unlikely(comm->lease->may_open))
        shm_area_open(comm->lease);
    return comm->area;
}

/* For a call in which each member waits for all. The communicator's area, or null, perhaps with an error. */
static inline struct shm_area *shm_area_of(struct comm *comm, int *error)
{
    if (unlikely(!comm->area))
        *error = shm_area_negotiate(comm, false, true);
    return comm->area;
}
