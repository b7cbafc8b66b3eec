/* Finds the hosts of a communicator's members, at its first collective, and the memory that those on a host share. */
#include "collective/call.h"

#include "base/memory.h"
#include "collective/hosts.h"
#include "collective/shm_area.h"

_Static_assert(SEGMENT_BYTES <= 2 * STAGING_BYTES, "a segment must fit the two staging buffers of a member");

static int host_of_rank(const void *group, int rank)
{
    return job_first_host_of(group_peer(group, rank));
}

void locate_members(struct comm *comm)
{
    if (comm->group->has_external_peers) {
        comm->spread = SPREAD_OVER_JOBS;
        return;
    }
    struct host_layout *hosts =
        job.first_host_count > 1 ? hosts_create(comm->size, job.first_host_count, host_of_rank, comm->group) : NULL;
    comm->spread = hosts && hosts->count > 1 ? SPREAD_OVER_HOSTS : SPREAD_NONE;
    if (comm->spread == SPREAD_OVER_HOSTS && hosts->count < comm->size)
        comm->hosts = hosts;
    else
        hosts_destroy(hosts);
}

/* For one reader, messages copy no more. */
struct run staging_slots(const struct comm *comm)
{
    const struct host_layout *hosts = comm->hosts;
    struct run slots = {0};
    if (hosts)
        slots = hosts_slots(hosts, hosts_holding(hosts, hosts_slot_of(hosts, comm->rank)));
    return slots.count > 2 ? slots : (struct run){0};
}

void find_staging(struct team *team, struct comm *comm, bool negotiates)
{
    if (negotiates && !comm->lease)
        (void)shm_area_negotiate(comm, true, true);
    struct area_lease *lease = comm->lease;
    if (!lease || !lease->is_agreed)
        return;
    team->staging[0] = lease->staging[0];
    team->staging[1] = lease->staging[1];
    if (team->staging[0] || !lease->stages)
        return;
    team->staging[0] = private_staging(lease);
    team->staging[1] = team->staging[0] + SEGMENT_BYTES;
    team->staging_is_private = true;
}

char *private_staging(struct area_lease *lease)
{
    if (!lease->private_staging)
        lease->private_staging = allocate(2, SEGMENT_BYTES);
    return lease->private_staging;
}
