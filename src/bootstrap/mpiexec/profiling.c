/* Sending the profile to the agent: a message for each MPI function, and last the totals. */
#include "bootstrap/mpiexec/profiling.h"

#include "base/settings.h"
#include "job/link.h"
#include "job/payloads.h"

static bool is_profiling;

void job_start_profile(void)
{
    if (is_profiling || !settings.report || !job_has_agent())
        return;
    is_profiling = true;
    profile_start();
}

static void send_call(const struct call_profile *call)
{
    job_send_object(CONTROL_CALL_PROFILE, pass_call_profile, call);
}

void job_send_profile(void)
{
    if (!is_profiling)
        return;
    is_profiling = false;
    struct rank_profile totals = profile_stop(send_call);
    job_send_object(CONTROL_RANK_PROFILE, pass_rank_profile, &totals);
}
