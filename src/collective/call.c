/* Finds the hosts of a communicator's members, at its first collective. */
#include "collective/call.h"

#include "collective/hosts.h"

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
