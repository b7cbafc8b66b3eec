/* The failed group, and acknowledging it. A program may poll these calls, so they make progress. */
#include "comm/failed.h"

#include "base/memory.h"
#include "message/core/loss.h"

#include <limits.h>

static int count_failed(struct comm *comm)
{
    int count = 0;
    progress_poll();
    for (const struct peer *peer = NULL; (peer = loss_next_failed(comm, peer));)
        count++;
    return count;
}

static struct group *first_failed(struct comm *comm, int count)
{
    int *members = allocate((size_t)count, sizeof *members), size = 0;
    for (const struct peer *peer = NULL; size < count && (peer = loss_next_failed(comm, peer));)
        members[size++] = peer->link.peer;
    return group_in_session(group_of_members(members, size), comm->session);
}

void comm_get_failed(struct comm *comm, struct group **failed)
{
    *failed = first_failed(comm, count_failed(comm));
}

void comm_ack_failed(struct comm *comm, int count, int *acknowledged)
{
    int known = count_failed(comm);
    *acknowledged = comm->acknowledged = (int)max64(comm->acknowledged, min64(count, known));
}

void comm_failure_ack(struct comm *comm)
{
    comm_ack_failed(comm, INT_MAX, &(int){0});
}

void comm_failure_get_acked(struct comm *comm, struct group **acknowledged)
{
    *acknowledged = first_failed(comm, comm->acknowledged);
}

void comm_is_revoked(struct comm *comm, int *flag)
{
    progress_poll();
    *flag = comm->is_revoked;
}
