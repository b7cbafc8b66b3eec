/* Helpers for turning the arguments of a collective into a schedule. */
#pragma once

#include "collective/algorithms.h"
#include "collective/engine.h"
#include "job/job.h"
#include "message/core/origin.h"
#include "object/error.h"

void locate_members(struct comm *comm) COLD;

/* All members must choose one algorithm, so oversubscription counts only within one host of one job. They
 * go by the job's first placement, since a checkpoint may come between their choices. */
static inline struct teams teams_of(struct comm *comm)
{
    if (unlikely(comm->spread == SPREAD_UNKNOWN))
        locate_members(comm);
    return (struct teams){{.size = comm->size,
                           .position = comm->rank,
                           .oversubscribed = job.first_oversubscribed && comm->spread == SPREAD_NONE,
                           .distant = comm->spread == SPREAD_OVER_HOSTS,
                           .own_host_is_oversubscribed = job.first_oversubscribed,
                           .hosts = comm->hosts},
                          {.size = comm->peer_count, .position = comm->rank, .remote = comm_is_inter(comm)}};
}

/* The members that stage for one another on this one's first host; none if they are too few. */
struct run staging_slots(const struct comm *comm);

void find_staging(struct team *team, struct comm *comm, bool negotiates);

/* Two buffers, one after the other. */
char *private_staging(struct area_lease *lease);

/* For a call that may hand much data down to each host, once shm_collective.h has declined it. Only blocking ones take
 * turns, and so can share staging. If it `negotiates`, it may run a collective, so all members must make the same
 * calls. */
static inline struct teams teams_with_staging(struct comm *comm, enum form form, bool negotiates)
{
    struct teams teams = teams_of(comm);
    if (unlikely(comm->hosts) && form == FORM_BLOCKING && !comm_is_inter(comm))
        find_staging(&teams.local, comm, negotiates);
    return teams;
}

/* Arguments that do not matter on this rank come without a type, and give an empty array. */
static inline struct array array_of(const void *buffer, int64_t count, struct datatype *type)
{
    return type ? (struct array){(void *)buffer, count, type} : (struct array){NULL, 0, datatype_byte};
}

/* For a call without a root, pass the caller's own rank. */
static inline int check_in_place(const char *name, const void *buffer, int root, const struct comm *comm)
{
    if (likely(buffer != MPI_IN_PLACE) || !collective_has_share(root))
        return MPI_SUCCESS;
    if (comm_is_inter(comm))
        return fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed on an inter-communicator", name);
    if (comm->rank == root)
        return MPI_SUCCESS;
    return fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE on rank %d, but only the root, rank %d, may pass that", name,
                comm->rank, root);
}

/* Checks what the entry points cannot: the types of blocks that are not empty, and the size of all blocks together. */
int check_row(const char *name, const struct row *row, int size);
