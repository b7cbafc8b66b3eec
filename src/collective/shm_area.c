/* Negotiating and releasing areas. A rank has only a few, so a communicator gets one only after repeated use.
 *
 * A member publishes a hold, with the communicator's token, from before its offer until its last access to any member's
 * area. An area is free once no living member holds the token that it was claimed for. A count would not do, since a
 * member may die half-way through a release, or miss the end of a negotiation. tests/model/areas.pml checks this. */
#include "collective/shm_area.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/call.h"
#include "collective/hosts.h"
#include "job/job.h"
#include "message/core/loss.h"
#include "transport/shared_memory.h"

enum {
    HEAD_BYTES = 4096, /* room for a member's state and sync slots */
    /* On AMD's CPUs, memcpy is three times slower to just above its source's place in a page. Programs' large buffers
     * begin near the start of a page, so staging buffers begin this far before one (row "alltoall 32 KiB"). */
    STAGING_SKEW = 1024,
    RADIX = 8, /* row "barrier" */
    /* When oversubscribed, a level costs a context switch (row "crowded barrier"). Above this, reading the slots of all
     * members would cost more than a second level. */
    FLAT_RADIX = 256
};

_Static_assert(sizeof(struct area_state) + sizeof(struct sync_slot[AREA_LEVELS][2]) <= HEAD_BYTES - STAGING_SKEW,
               "they must fit");
_Static_assert(MEMBER_AREAS == MEMBER_AREA_BYTES / (HEAD_BYTES + 2 * STAGING_BYTES), "they must fit");

/* The low bits of a token, which a communicator's context leaves free. */
enum { TOKEN_BIT = 1, WITHDRAWN_BIT = 2 };

struct area_leases area_leases;

/* What a member tells the others. */
struct offer {
    int agrees, rejoins;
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

/* The members that would use their areas together. */
struct sharers {
    const struct host_layout *hosts; /* null if they are all the members */
    struct run slots;
};

static int member_among(const struct comm *comm, struct sharers sharers, int position)
{
    int slot = (int)sharers.slots.first + position;
    return member_of(comm, sharers.hosts ? hosts_rank_in(sharers.hosts, slot) : slot);
}

/* All, if they share this host; or else those that stage for one another, unless a restart has parted them. */
static struct sharers sharers_of(const struct comm *comm)
{
    if (collective_shares_segment(comm))
        return (struct sharers){NULL, {0, comm->size}};
    struct sharers sharers = {comm->hosts, staging_slots(comm)};
    for (int position = 0; position < sharers.slots.count; position++)
        if (member_among(comm, sharers, position) < 0)
            sharers.slots.count = 0;
    return sharers;
}

struct area_state *shm_area_own_state(const struct area_lease *lease)
{
    return area_member_of(job.local_rank, lease->index).state;
}

/* Communicators that span hosts gain less from one, so they leave half to the others. */
bool shm_area_claim(struct area_lease *lease)
{
    const struct comm *comm = lease->comm;
    struct sharers sharers = sharers_of(comm);
    if (!sharers.slots.count)
        return true;
    _Atomic uint64_t *holds = holds_of(job.local_rank);
    for (int index = sharers.hosts ? MEMBER_AREAS / 2 : 0; index < MEMBER_AREAS; index++) {
        struct area_member own = area_member_of(job.local_rank, index);
        if (holds[index] || is_held(own.state->claim & ~(uint64_t)WITHDRAWN_BIT))
            continue;
        for (size_t slot = 0; slot < (size_t)2 * AREA_LEVELS; slot++)
            atomic_store_explicit(&own.slots[slot * (size_t)job.local_size].step, 0, memory_order_relaxed);
        /* Ranks that take turns on the CPUs do not stay near one cache. */
        bool may_group = !sharers.hosts && comm->size >= 2 * LEAST_GROUP && !job.oversubscribed;
        own.state->locality = may_group ? cpus_locality("") : (struct cpu_locality){0};
        atomic_store_explicit(&own.state->begun, comm->collectives[false], memory_order_relaxed);
        atomic_store(&own.state->claim, token_of(comm));
        atomic_store(&holds[index], token_of(comm));
        area_leases.held[lease->index = index] = lease;
        return true;
    }
    return false;
}

/* A communicator that the program leaked outlives the segment. */
static void let_go(struct area_lease *lease)
{
    if (shared_memory_is_mapped()) {
        struct area_state *state = shm_area_own_state(lease);
        state->entered = state->begun = UINT64_MAX; /* Nobody is to wait for this member in an area. */
        atomic_store(&holds_of(job.local_rank)[lease->index], 0);
    }
    area_leases.held[lease->index] = NULL;
    lease->index = -1;
}

void shm_area_close(struct area_lease *lease)
{
    lease->comm->area = NULL;
    lease->staging[0] = lease->staging[1] = NULL;
    lease->may_open = false;
}

void shm_area_take_back_step(struct shm_area *area)
{
    for (int level = 0; level < AREA_LEVELS; level++) {
        _Atomic uint64_t *written = &shm_area_slot(area, area->rank, level, area->step)->step;
        if (*written == area->step)
            atomic_store(written, area->step - 2);
    }
    area->step--;
}

static bool is_doomed(void *comm)
{
    const char *why;
    return loss_of_collective(comm, &why);
}

void shm_areas_retire(void)
{
    for (int index = 0; index < MEMBER_AREAS; index++) {
        struct area_lease *lease = area_leases.held[index];
        if (!lease || !lease->is_agreed || comm_is_whole(lease->comm))
            continue;
        shm_area_close(lease);
        if (lease->area)
            lease->area->is_retired = true;
        if (!lease->area || !lease->area->is_awaited)
            let_go(lease);
    }
}

static int radix_for(int size)
{
    int radix = job.oversubscribed ? FLAT_RADIX : RADIX;
    while (job.oversubscribed && size > FLAT_RADIX && radix * radix / 4 >= size)
        radix /= 2;
    return radix;
}

/* False if one has no claim. One that has failed in the negotiation may have reused its area before this one even
 * published its hold. */
static bool find_claims(const struct comm *comm, struct sharers sharers, struct area_member *members)
{
    for (int position = 0; position < sharers.slots.count; position++) {
        int index = 0, member = member_among(comm, sharers, position);
        while (atomic_load(&area_member_of(member, index).state->claim) != token_of(comm))
            if (++index == MEMBER_AREAS)
                return false;
        members[position] = area_member_of(member, index);
    }
    return true;
}

static void destroy_area(struct shm_area *area)
{
    if (area)
        free(area->groups.memory);
    free(area);
}

/* The steps go on from those of an earlier opening. */
static void make_area(struct area_lease *lease, const struct area_member *members)
{
    struct comm *comm = lease->comm;
    struct shm_area *area = allocate(1, sizeof *area + (size_t)comm->size * sizeof *members);
    struct cpu_locality *localities = allocate((size_t)comm->size, sizeof *localities);
    *area = (struct shm_area){.comm = comm,
                              .step = lease->area ? lease->area->step : 0,
                              .number = lease->area ? lease->area->number : 0,
                              .size = comm->size,
                              .rank = comm->rank,
                              .radix = radix_for(comm->size),
                              .slot_stride = job.local_size};
    for (int rank = 0; rank < comm->size; rank++) {
        area->members[rank] = members[rank];
        localities[rank] = members[rank].state->locality;
    }
    area->groups = member_groups_of(localities, comm->size, comm->rank);
    free(localities);
    destroy_area(lease->area);
    comm->area = lease->area = area;
}

void shm_area_open(struct area_lease *lease)
{
    if (lease->area && lease->area->is_awaited)
        return;
    struct sharers sharers = sharers_of(lease->comm);
    struct area_member *members = allocate((size_t)sharers.slots.count, sizeof *members);
    bool opens = lease->may_open = find_claims(lease->comm, sharers, members);
    for (int position = 0; opens && position < sharers.slots.count; position++)
        opens = lease->comm->collectives[false] >= members[position].state->begun;
    if (opens) {
        lease->may_open = false;
        /* The leader, whoever that is, writes the buffers of the first two. */
        for (int position = 0; sharers.hosts && position < 2; position++)
            lease->staging[position] = members[position].staging;
        if (!sharers.hosts)
            make_area(lease, members);
    }
    free(members);
}

static COLD int agree_on_area(struct comm *comm)
{
    static struct loss_listener listener = {.on_news = shm_areas_retire};
    loss_listen(&listener);
    shm_areas_retire(); /* those that were awaited at the time */
    struct area_lease *lease = comm->lease = allocate(1, sizeof *lease);
    *lease = (struct area_lease){.comm = comm, .index = -1, .stages = staging_slots(comm).count};
    /* Without shared buffers, staging would only add messages. */
    struct offer own = {shm_area_claim(lease) && (lease->index >= 0 || !lease->stages), job.rejoins};
    struct offer *offers = allocate((size_t)comm->size, sizeof *offers);
    int error = collective_allgather_bytes(&own, sizeof own, offers, comm);
    bool is_refused = false, claims_must_stand = true; /* unless a checkpoint has come between */
    for (int rank = 0; !error && rank < comm->size; rank++) {
        is_refused |= !offers[rank].agrees;
        claims_must_stand &= offers[rank].rejoins == job.rejoins;
    }
    free(offers);
    if (!error && !is_refused && !is_doomed(comm)) {
        lease->is_agreed = true;
        if (lease->index < 0 || area_leases.are_closed)
            return MPI_SUCCESS;
        shm_area_open(lease);
        if (comm->area || lease->staging[0] || lease->may_open || !claims_must_stand)
            return MPI_SUCCESS;
        /* Only a death or a revoke fails the negotiation for some members and not for all, so the news is on its way.
         */
        progress_wait(is_doomed, comm);
    }
    if (lease->index >= 0)
        atomic_store(&shm_area_own_state(lease)->claim, is_refused ? 0 : token_of(comm) | WITHDRAWN_BIT);
    shm_area_release(comm);
    return error;
}

/* By the first placement, so that members agree on it whenever they ask. */
static bool gains_from_lease(const struct comm *comm)
{
    return job.first_uses_shm && (comm->hosts || comm->spread == SPREAD_NONE);
}

/* Agreeing makes each member wait for all, so an attempt stays due until a call that may. */
int shm_area_negotiate(struct comm *comm, bool for_staging, bool may_wait)
{
    if (comm->size == 1)
        return MPI_SUCCESS;
    if (comm->lease) {
        (void)shm_area_if_any(comm);
        return MPI_SUCCESS;
    }
    /* It finds the hosts here, since only some ranks may have done so in an earlier nonblocking call. */
    if (teams_of(comm).local.hosts && !for_staging)
        return MPI_SUCCESS;
    uint64_t uses = comm->shm_area_uses + 1;
    bool is_due = shm_area_attempt_is_due(comm);
    if (is_due && !may_wait)
        return MPI_SUCCESS;
    comm->shm_area_uses = uses;
    if (!is_due || !gains_from_lease(comm) || settings.check || !comm_is_whole(comm))
        return MPI_SUCCESS;
    int error = agree_on_area(comm);
    if (error) /* A member that was in another call has not counted this one. */
        comm->shm_area_uses = uses - 1;
    return error;
}

void shm_area_release(struct comm *comm)
{
    struct area_lease *lease = comm->lease;
    if (lease->index >= 0)
        let_go(lease);
    destroy_area(lease->area);
    free(lease->private_staging);
    free(lease);
    comm->lease = NULL;
    comm->area = NULL;
}
