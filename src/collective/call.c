/* Finds the hosts of a communicator's members, at its first collective, and the memory that those on a host share. */
#include "collective/call.h"

#include "collective/hosts.h"
#include "collective/shm_area.h"

_Static_assert(SEGMENT_BYTES <= 2 * STAGING_BYTES, "a segment must fit the two staging buffers of a member");

static int host_of_rank(const void *group, int rank)
{
    return job_host_of(group_peer(group, rank));
}

void locate_members(struct comm *comm)
{
    if (comm->group->has_external_peers) {
        comm->spread = SPREAD_OVER_JOBS;
        return;
    }
    struct host_layout *hosts =
        job.host_count > 1 ? hosts_create(comm->size, job.host_count, host_of_rank, comm->group) : NULL;
    comm->spread = hosts && hosts->count > 1 ? SPREAD_OVER_HOSTS : SPREAD_NONE;
    if (comm->spread == SPREAD_OVER_HOSTS && hosts->count < comm->size)
        comm->hosts = hosts;
    else
        hosts_destroy(hosts);
}

/* The leader, whoever that is, writes the staging of the first two members. For one reader, messages copy no more. */
void find_staging(struct team *team, struct comm *comm, bool negotiates)
{
    if (negotiates && !comm->host_area)
        (void)shm_area_negotiate(comm, true, true);
    const struct shm_area *area = comm->host_area;
    for (int member = 0; area && area->size > 2 && member < 2; member++)
        team->staging[member] = area->members[member].staging;
}
