/* MPI_Comm_split_type: a split by host, in which every rank takes part, and then one within the host if need be. */
#include "base/memory.h"
#include "bootstrap/segment.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "comm/hardware.h"
#include "comm/hints.h"
#include "comm/process_set.h"
#include "job/job.h"
#include "object/error.h"

static const char RESOURCE_KEY[] = "mpi_hw_resource_type", PROCESS_SET_KEY[] = "mpi_pset_name";

/* Replaces `*comm` by the part of it that has this rank's color, or by null if that is negative. */
static int narrow(struct comm *parent, struct comm **comm, int color)
{
    struct comm *whole = *comm;
    *comm = NULL;
    comm_depend_on(whole, parent);
    int error = comm_split(whole, color < 0 ? MPI_UNDEFINED : color, 0, comm);
    whole->was_freed = error;
    object_release(&whole->object);
    return error;
}

/* If so, a rank in the job is not a unique color. All members give the same answer. */
static bool spans_jobs(const struct comm *comm)
{
    return comm->group->has_external_peers || comm->peers->has_external_peers;
}

/* A color has only 31 bits, so this takes two splits. */
static int split_by_hash(struct comm *comm, uint64_t hash, int key, struct comm **created)
{
    int error = comm_split(comm, (int)(hash & INT32_MAX), key, created);
    return error || !*created ? error : narrow(comm, created, (int)(hash >> 33));
}

static int split_by_host(struct comm *comm, bool takes_part, int key, struct comm **created)
{
    if (takes_part && spans_jobs(comm))
        return split_by_hash(comm, segment_host_identity(), key, created);
    return takes_part ? comm_split_by_host(comm, key, created) : comm_split(comm, MPI_UNDEFINED, key, created);
}

static int split_guided(struct comm *comm, const char *resource, int key, struct comm **created)
{
    int type = resource ? hardware_type_named(resource) : -1;
    int error = split_by_host(comm, type >= 0, key, created);
    if (error || !*created || type == RESOURCE_HOST)
        return error;
    return narrow(comm, created, hardware_place().instance[type]);
}

static int split_by_process_set(struct comm *comm, const char *name, int key, struct comm **created)
{
    struct process_set set;
    if (!comm->session || !process_set_find(name, &set))
        return comm_split(comm, MPI_UNDEFINED, key, created);
    if (spans_jobs(comm))
        return split_by_hash(comm, context_absorb((uint64_t)set.first, &job.first_id, sizeof job.first_id), key,
                             created);
    return comm_split(comm, set.first, key, created);
}

/* Lowers `*type` to the largest type of resource in which one of the peers is placed otherwise than this rank. */
static int find_difference(struct comm *comm, const struct place *own, int *type)
{
    struct place *places = allocate((size_t)comm->peer_count, sizeof *places);
    int error = collective_allgather_bytes(own, sizeof *own, places, comm);
    for (int rank = 0; !error && rank < comm->peer_count; rank++)
        for (int each = 0; each < *type; each++)
            if (max64(places[rank].instance[each], -1) != max64(own->instance[each], -1))
                *type = each;
    free(places);
    return error;
}

/* The result has to be a strict subset, so it is the largest resource that not all ranks share. */
static int split_unguided(struct comm *comm, int key, struct info *info, struct comm **created)
{
    int type = RESOURCE_HOST, error = split_by_host(comm, true, key, created);
    if (error || !*created)
        return error;
    if ((*created)->size == comm->size && (*created)->peer_count == comm->peer_count) {
        struct place own = hardware_place();
        type = RESOURCE_TYPES;
        comm_depend_on(*created, comm);
        error = find_difference(*created, &own, &type);
        if (!error && comm_is_inter(comm))
            error = find_difference((*created)->local, &own, &type);
        if (error) {
            object_release(&(*created)->object);
            return error;
        }
        error = narrow(comm, created, type < RESOURCE_TYPES ? own.instance[type] : PLACE_UNKNOWN);
    }
    if (!error && *created && info)
        info_set(info, RESOURCE_KEY, hardware_type_name(type));
    return error;
}

static int split_by_type(struct comm *comm, int split_type, int key, struct info *info, struct comm **created)
{
    const char *resource = info_value(info, RESOURCE_KEY), *process_set = info_value(info, PROCESS_SET_KEY);
    switch (split_type) {
    case MPI_UNDEFINED:
    case MPI_COMM_TYPE_SHARED:
        return split_by_host(comm, split_type != MPI_UNDEFINED, key, created);
    case MPI_COMM_TYPE_HW_UNGUIDED:
        return split_unguided(comm, key, info, created);
    case MPI_COMM_TYPE_HW_GUIDED:
        return split_guided(comm, resource, key, created);
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        if (resource && process_set)
            return fail(MPI_ERR_INFO, "info has both %s and %s; give only one", RESOURCE_KEY, PROCESS_SET_KEY);
        return process_set ? split_by_process_set(comm, process_set, key, created)
                           : split_guided(comm, resource, key, created);
    default:
        return fail(MPI_ERR_ARG, "split_type is %d, but must be an MPI_COMM_TYPE_ constant or MPI_UNDEFINED",
                    split_type);
    }
}

int comm_split_type(struct comm *comm, int split_type, int key, struct info *info, struct comm **created)
{
    unsigned hints = 0;
    int error = hints_read(info, &hints);
    if (!error)
        error = split_by_type(comm, split_type, key, info, created);
    if (!error && *created)
        (*created)->hints = hints;
    return error;
}
