/* Sending the profile to the agent: a packet for each MPI function, and last the totals. */
#include "bootstrap/mpiexec/profiling.h"

#include "base/settings.h"
#include "job/link.h"

static bool is_profiling;

void job_start_profile(void)
{
    if (is_profiling || !settings.report || !job_has_agent())
        return;
    is_profiling = true;
    profile_start();
}

static void tell_call(const struct call_profile *call)
{
    job_send((struct control_message){CONTROL_CALL_PROFILE, .bytes = (const char *)call, .length = sizeof *call}, -1);
}

void job_send_profile(void)
{
    if (!is_profiling)
        return;
    is_profiling = false;
    struct rank_profile totals = profile_stop(tell_call);
    job_send((struct control_message){CONTROL_RANK_PROFILE, .bytes = (char *)&totals, .length = sizeof totals}, -1);
}
