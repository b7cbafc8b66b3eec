/* Negotiating and releasing areas. A rank has only a few, so a communicator gets one only after repeated use. */
#include "collective/shm_area.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/collective.h"
#include "job/job.h"

enum {
    MEMBER_AREAS = MEMBER_AREA_BYTES / sizeof(struct member_area),
    FIRST_ATTEMPT = 8, /* uses; earlier would slow row "dup, barrier and free". After a refusal it doubles */
    RADIX = 8,         /* row "barrier" */
    FLAT_RADIX = 512   /* when oversubscribed, a level costs a context switch (row "crowded barrier") */
};

static struct member_area *member_area_of(int member, int index)
{
    return (struct member_area *)shared_memory_area(member) + index;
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

/* Returns its index, or -1. */
static int claim_member_area(int readers)
{
    for (int index = 0; index < MEMBER_AREAS; index++) {
        struct member_area *member_area = member_area_of(job.local_rank, index);
        /* Acquires the last reads of the members that released it. */
        if (atomic_load_explicit(&member_area->readers, memory_order_acquire) == 0) {
            memset(member_area->slots, 0, sizeof member_area->slots);
            atomic_store_explicit(&member_area->readers, readers, memory_order_relaxed);
            return index;
        }
    }
    return -1;
}

static struct shm_area *area_from(struct comm *comm, const int *indices)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (indices[rank] < 0)
            return NULL;
    struct shm_area *area = allocate(1, sizeof *area + (size_t)comm->size * sizeof(struct area_member));
    *area = (struct shm_area){
        .comm = comm, .size = comm->size, .rank = comm->rank, .radix = job.oversubscribed ? FLAT_RADIX : RADIX};
    for (int rank = 0; rank < comm->size; rank++)
        area->members[rank] =
            (struct area_member){member_area_of(member_of(comm, rank), indices[rank]), member_of(comm, rank)};
    return area;
}

struct shm_area *shm_area_negotiate(struct comm *comm)
{
    uint64_t uses = ++comm->shm_area_uses;
    if (uses < FIRST_ATTEMPT || (uses & (uses - 1)) || comm->size == 1 || settings.check ||
        !collective_shares_segment(comm))
        return NULL;
    int own = claim_member_area(comm->size);
    int *indices = allocate((size_t)comm->size, sizeof *indices);
    struct datatype *type = datatype_named(MPI_INT);
    if (collective_allgather(&own, 1, type, indices, 1, type, comm, FORM_INTERNAL, NULL) == MPI_SUCCESS)
        comm->area = area_from(comm, indices);
    if (!comm->area && own >= 0)
        atomic_store_explicit(&member_area_of(job.local_rank, own)->readers, 0, memory_order_relaxed);
    free(indices);
    return comm->area;
}

void shm_area_release(struct comm *comm)
{
    /* A communicator that the program leaked outlives the segment. */
    for (int rank = 0; shared_memory_is_mapped() && rank < comm->area->size; rank++)
        atomic_fetch_sub_explicit(&comm->area->members[rank].member_area->readers, 1, memory_order_release);
    free(comm->area);
    comm->area = NULL;
}
