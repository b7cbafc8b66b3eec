/* Negotiating and releasing areas. A rank has only a few, so a communicator gets one only after repeated use.
 *
 * A member publishes a hold, with the communicator's token, from before its offer until its last access to any member's
 * area. An area is free once no living member holds the token that it was claimed for. A count would not do, since a
 * member may die half-way through a release, or miss the end of a negotiation. tests/model/areas.pml checks this. */
#include "collective/shm_area.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/call.h"
#include "job/job.h"
#include "message/core/loss.h"
#include "transport/shared_memory.h"

enum {
    HEAD_BYTES = 4096, /* room for a member's state and sync slots */
    /* On AMD's CPUs, memcpy is three times slower to just above its source's place in a page. Programs' large buffers
     * begin near the start of a page, so staging buffers begin this far before one (row "alltoall 32 KiB"). */
    STAGING_SKEW = 1024,
    FIRST_ATTEMPT = 8, /* uses; earlier would slow row "dup, barrier and free". After a refusal it doubles */
    RADIX = 8,         /* row "barrier" */
    /* When oversubscribed, a level costs a context switch (row "crowded barrier"). Above this, reading the slots of all
     * members would cost more than a second level. */
    FLAT_RADIX = 256
};

_Static_assert(sizeof(struct area_state) + sizeof(struct sync_slot[AREA_LEVELS][2]) <= HEAD_BYTES - STAGING_SKEW,
               "they must fit");
_Static_assert(MEMBER_AREAS == MEMBER_AREA_BYTES / (HEAD_BYTES + 2 * STAGING_BYTES), "they must fit");

/* The low bits of a token, which a communicator's context leaves free. */
enum { TOKEN_BIT = 1, WITHDRAWN_BIT = 2 };

static struct shm_area *held_areas[MEMBER_AREAS];

/* What a member tells the others. */
struct offer {
    int index; /* of its member area, or -1 */
    struct cpu_locality locality;
};

/* Like parts of all members lie side by side, so a step touches few pages and page tables (row "crowded barrier"). */
static struct area_member area_member_of(int member, int index)
{
    size_t members = (size_t)job.local_size;
    char *base = displace(shared_memory_area(0), (int64_t)(index * members) * (HEAD_BYTES + 2 * STAGING_BYTES));
    return (struct area_member){
        .state = (struct area_state *)(void *)base + member,
        .slots = (struct sync_slot *)(void *)(base + members * sizeof(struct area_state)) + member,
        .staging = base + members * HEAD_BYTES - STAGING_SKEW + (size_t)member * 2 * STAGING_BYTES,
        .member = member};
}

static int member_of(const struct comm *comm, int rank)
{
    return transports_shm_member(group_peer(comm->group, rank));
}

bool collective_shares_segment(const struct comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (member_of(comm, rank) < 0)
            return false;
    return true;
}

static uint64_t token_of(const struct comm *comm)
{
    return (comm->context & ~(uint64_t)WITHDRAWN_BIT) | TOKEN_BIT;
}

static _Atomic uint64_t *holds_of(int member)
{
    return area_member_of(member, 0).state->holds;
}

/* Acquires the last accesses of the members that have let go. */
static bool is_held(uint64_t token)
{
    for (int member = 0; token && member < job.local_size; member++)
        for (int index = 0; index < MEMBER_AREAS; index++)
            if (atomic_load(&holds_of(member)[index]) == token && !shared_memory_is_dead(member))
                return true;
    return false;
}

/* Returns its index, or -1. Communicators that span hosts gain less from one, so they leave half to the others. */
static int claim_member_area(const struct comm *comm)
{
    _Atomic uint64_t *holds = holds_of(job.local_rank);
    for (int index = comm->hosts ? MEMBER_AREAS / 2 : 0; index < MEMBER_AREAS; index++) {
        struct area_member own = area_member_of(job.local_rank, index);
        if (holds[index] || is_held(own.state->claim & ~(uint64_t)WITHDRAWN_BIT))
            continue;
        for (size_t slot = 0; slot < (size_t)2 * AREA_LEVELS; slot++)
            atomic_store_explicit(&own.slots[slot * (size_t)job.local_size].step, 0, memory_order_relaxed);
        atomic_store(&own.state->claim, token_of(comm));
        atomic_store(&holds[index], token_of(comm));
        return index;
    }
    return -1;
}

/* A communicator that the program leaked outlives the segment. */
static void let_go(struct shm_area *area)
{
    if (shared_memory_is_mapped())
        atomic_store(&holds_of(job.local_rank)[area->index], 0);
    held_areas[area->index] = NULL;
    area->index = -1;
}

static bool is_doomed(void *comm)
{
    const char *why;
    return loss_of_collective(comm, &why);
}

void shm_areas_retire(void)
{
    for (int index = 0; index < MEMBER_AREAS; index++) {
        struct shm_area *area = held_areas[index];
        if (!area || comm_is_whole(area->comm))
            continue;
        area->is_retired = true;
        area->comm->area = NULL;
        area->comm->host_area = area;
        if (!area->is_awaited)
            let_go(area);
    }
}

static int radix_for(int size)
{
    int radix = job.oversubscribed ? FLAT_RADIX : RADIX;
    while (job.oversubscribed && size > FLAT_RADIX && radix * radix / 4 >= size)
        radix /= 2;
    return radix;
}

static bool all_have_offered(const struct comm *comm, const struct offer *offers)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (offers[rank].index < 0)
            return false;
    return true;
}

/* A member that has failed in the negotiation may have reused its area before this one even published its hold. */
static bool offers_stand(const struct comm *comm, const struct offer *offers)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (member_of(comm, rank) >= 0 &&
            atomic_load(&area_member_of(member_of(comm, rank), offers[rank].index).state->claim) != token_of(comm))
            return false;
    return true;
}

static struct shm_area *area_from(struct comm *comm, int size, const struct offer *offers)
{
    struct shm_area *area = allocate(1, sizeof *area + (size_t)size * sizeof(struct area_member));
    struct cpu_locality *localities = allocate((size_t)size, sizeof *localities);
    *area = (struct shm_area){.comm = comm, .radix = radix_for(size), .slot_stride = job.local_size};
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            area->rank = area->size;
        if (member_of(comm, rank) < 0)
            continue;
        localities[area->size] = offers[rank].locality;
        area->members[area->size++] = area_member_of(member_of(comm, rank), offers[rank].index);
    }
    area->groups = member_groups_of(localities, size, area->rank);
    free(localities);
    area->index = offers[comm->rank].index;
    held_areas[area->index] = area;
    return area;
}

static COLD int agree_on_area(struct comm *comm, struct shm_area **area)
{
    int size = 0;
    for (int rank = 0; rank < comm->size; rank++)
        size += member_of(comm, rank) >= 0;
    static struct loss_listener listener = {.on_news = shm_areas_retire};
    loss_listen(&listener);
    shm_areas_retire(); /* those that were awaited at the time */
    struct offer own = {.index = settings.transports & TRANSPORT_SHM ? claim_member_area(comm) : -1};
    /* Ranks that take turns on the CPUs do not stay near one cache. */
    if (size >= 2 * LEAST_GROUP && !job.oversubscribed)
        own.locality = cpus_locality("");
    struct offer *offers = allocate((size_t)comm->size, sizeof *offers);
    int error = collective_allgather_bytes(&own, sizeof own, offers, comm);
    bool is_refused = !error && !all_have_offered(comm, offers);
    /* Only a death or a revoke fails the negotiation for some members and not for all, so the news is on its way. */
    if (!error && !is_refused && !offers_stand(comm, offers))
        progress_wait(is_doomed, comm);
    if (!error && !is_refused && !is_doomed(comm)) {
        *area = area_from(comm, size, offers);
    } else if (own.index >= 0) {
        atomic_store(&area_member_of(job.local_rank, own.index).state->claim,
                     is_refused ? 0 : token_of(comm) | WITHDRAWN_BIT);
        atomic_store(&holds_of(job.local_rank)[own.index], 0);
    }
    free(offers);
    return error;
}

/* Agreeing makes each member wait for all, so an attempt stays due until a call that may. */
int shm_area_negotiate(struct comm *comm, bool for_host, bool may_wait)
{
    /* It finds the hosts here, since only some ranks may have done so in an earlier nonblocking call. */
    if (teams_of(comm).local.hosts && !for_host)
        return MPI_SUCCESS;
    uint64_t uses = comm->shm_area_uses + 1;
    bool is_due = uses >= FIRST_ATTEMPT && !(uses & (uses - 1));
    if (is_due && !may_wait)
        return MPI_SUCCESS;
    comm->shm_area_uses = uses;
    if (!is_due || comm->size == 1 || settings.check || !(for_host || collective_shares_segment(comm)) ||
        !comm_is_whole(comm))
        return MPI_SUCCESS;
    int error = agree_on_area(comm, for_host ? &comm->host_area : &comm->area);
    if (error) /* A member that was in another call has not counted this one. */
        comm->shm_area_uses = uses - 1;
    return error;
}

void shm_area_release(struct shm_area *area)
{
    if (area->index >= 0)
        let_go(area);
    free(area->groups.memory);
    free(area);
}
