/* Negotiating and releasing areas. A rank has only a few, so a communicator gets one only after repeated use. */
#include "collective/shm_area.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/call.h"
#include "job/job.h"
#include "transport/shared_memory.h"

enum {
    HEAD_BYTES = 4096, /* room for a member's state and sync slots */
    /* On AMD's CPUs, memcpy is three times slower to just above its source's place in a page. Programs' large buffers
     * begin near the start of a page, so staging buffers begin this far before one (row "alltoall 32 KiB"). */
    STAGING_SKEW = 1024,
    MEMBER_AREAS = MEMBER_AREA_BYTES / (HEAD_BYTES + 2 * STAGING_BYTES),
    FIRST_ATTEMPT = 8, /* uses; earlier would slow row "dup, barrier and free". After a refusal it doubles */
    RADIX = 8,         /* row "barrier" */
    /* When oversubscribed, a level costs a context switch (row "crowded barrier"). Above this, reading the slots of all
     * members would cost more than a second level. */
    FLAT_RADIX = 256
};

_Static_assert(sizeof(struct area_state) + sizeof(struct sync_slot[AREA_LEVELS][2]) <= HEAD_BYTES - STAGING_SKEW,
               "they must fit");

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

/* Returns its index, or -1. Communicators that span hosts gain less from one, so they leave half to the others. */
static int claim_member_area(const struct comm *comm, int readers)
{
    for (int index = comm->hosts ? MEMBER_AREAS / 2 : 0; index < MEMBER_AREAS; index++) {
        struct area_member own = area_member_of(job.local_rank, index);
        /* Acquires the last reads of the members that released it. */
        if (atomic_load_explicit(&own.state->readers, memory_order_acquire) == 0) {
            for (size_t slot = 0; slot < (size_t)2 * AREA_LEVELS; slot++)
                atomic_store_explicit(&own.slots[slot * (size_t)job.local_size].step, 0, memory_order_relaxed);
            atomic_store_explicit(&own.state->readers, readers, memory_order_relaxed);
            return index;
        }
    }
    return -1;
}

static int radix_for(int size)
{
    int radix = job.oversubscribed ? FLAT_RADIX : RADIX;
    while (job.oversubscribed && size > FLAT_RADIX && radix * radix / 4 >= size)
        radix /= 2;
    return radix;
}

static struct shm_area *area_from(struct comm *comm, int size, const struct offer *offers)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (offers[rank].index < 0)
            return NULL;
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
    return area;
}

static COLD int agree_on_area(struct comm *comm, struct shm_area **area)
{
    int size = 0;
    for (int rank = 0; rank < comm->size; rank++)
        size += member_of(comm, rank) >= 0;
    struct offer own = {.index = settings.transports & TRANSPORT_SHM ? claim_member_area(comm, size) : -1};
    /* Ranks that take turns on the CPUs do not stay near one cache. */
    if (size >= 2 * LEAST_GROUP && !job.oversubscribed)
        own.locality = cpus_locality("");
    struct offer *offers = allocate((size_t)comm->size, sizeof *offers);
    int error = collective_allgather_bytes(&own, sizeof own, offers, comm);
    *area = error ? NULL : area_from(comm, size, offers);
    if (!*area && own.index >= 0)
        atomic_store_explicit(&area_member_of(job.local_rank, own.index).state->readers, 0, memory_order_relaxed);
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
    if (!is_due || comm->size == 1 || settings.check || !(for_host || collective_shares_segment(comm)))
        return MPI_SUCCESS;
    int error = agree_on_area(comm, for_host ? &comm->host_area : &comm->area);
    if (error) /* A member that was in another call has not counted this one. */
        comm->shm_area_uses = uses - 1;
    return error;
}

void shm_area_release(struct shm_area *area)
{
    /* A communicator that the program leaked outlives the segment. */
    for (int rank = 0; shared_memory_is_mapped() && rank < area->size; rank++)
        atomic_fetch_sub_explicit(&area->members[rank].state->readers, 1, memory_order_release);
    free(area->groups.memory);
    free(area);
}
