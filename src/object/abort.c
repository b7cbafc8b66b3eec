/* Chooses the processes that an abort ends. */
#include "object/abort.h"

#include "base/diagnostic.h"
#include "base/settings.h"
#include "job/bootstrap_method.h"
#include "job/notice.h"

#include <stdio.h>

static void condemn_others(const struct group *group, struct notice notice)
{
    for (int rank = 0; rank < group->size; rank++) {
        notice.subject = identity_of(group_peer(group, rank));
        if (rank != group->rank)
            job_bootstrap->condemn(&notice);
    }
}

void abort_members(const struct comm *comm, int code, const char *why)
{
    int count = !comm ? 1 : comm->size + (comm_is_inter(comm) ? comm->peer_count : 0);
    if (!settings.fault_tolerance || !job_bootstrap || !job_bootstrap->condemn ||
        (count == job.size && !external_peers_exist() && !*job.parent_port))
        job_abort(code, why);
    flush_output_streams();
    struct notice notice = {identity_of(job.rank), .status = job_exit_status(code)};
    (void)snprintf(notice.why, sizeof notice.why, "has aborted: %s", why);
    job_bootstrap->condemn(&notice);
    (void)snprintf(notice.why, sizeof notice.why, "is ended, since rank %d on %s has aborted their communicator",
                   job.rank, job.host);
    if (comm)
        condemn_others(comm->group, notice);
    if (comm && comm_is_inter(comm))
        condemn_others(comm->peers, notice);
    notice.subject.rank = EVERY_RANK;
    job_bootstrap->condemn(&notice);
    job_abort(code, why);
}
