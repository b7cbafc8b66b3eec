/* Initializing and finalizing the world model. */
#include "runtime/runtime.h"

#include "base/call.h"
#include "base/settings.h"
#include "check/handles.h"
#include "check/threads.h"
#include "collective/collective.h"
#include "comm/agree.h"
#include "comm/create.h"
#include "dynamic/spawn.h"
#include "job/job.h"
#include "message/core/progress.h"
#include "message/inspect/inspect.h"
#include "message/messages.h"
#include "object/error.h"

#include <pthread.h>
#include <stdatomic.h>

enum phase { NOT_STARTED, STARTING, RUNNING, FINALIZING, FINALIZED };

static _Atomic enum phase phase;
static int thread_level;
static pthread_t main_thread;

static int wrong_phase(void)
{
    static const char *const reasons[] = {
        [NOT_STARTED] = "MPI_Init has not been called", [STARTING] = "MPI_Init is under way",
        [RUNNING] = "MPI is initialized already",       [FINALIZING] = "MPI_Finalize is under way",
        [FINALIZED] = "MPI_Finalize has been called",
    };
    return fail(MPI_ERR_OTHER, "%s", reasons[phase]);
}

int world_init(int required, int *provided)
{
    if (phase != NOT_STARTED)
        return wrong_phase();
    phase = STARTING;
    runtime_enter();
    job_count_on((job.rank + 1) % job.size);
    int error = comm_predefine_all();
    if (!error)
        error = spawn_meet_parents();
    if (error)
        return error;
    main_thread = pthread_self();
    const char *asked_of_mpiexec = info_value(&info_environment, "thread_level");
    int least = required;
    if (asked_of_mpiexec)
        thread_level_named(asked_of_mpiexec, &least);
    thread_level = thread_level_granted((int)max64(required, least));
    wait_report_note_thread_level(thread_level);
    if (origins_are_kept())
        threads_watch(NULL, thread_level);
    info_set(&info_environment, "thread_level", thread_level_name(thread_level));
    if (provided)
        *provided = thread_level;
    phase = RUNNING;
    return MPI_SUCCESS;
}

static int finish_communication(void)
{
    /* The standard lets these callbacks, MPI_COMM_SELF's first, use all of MPI. */
    int error = comm_prepare_free(comm_self);
    if (!error)
        error = comm_prepare_free(comm_world);
    if (error)
        return error;
    /* A freed send needs its receiver's progress, which is certain only until the barrier ends. Another session's
     * sends may be received much later, though. */
    if (runtime_has_one_session())
        messages_drain();
    revocations_await();
    error =
        settings.fault_tolerance ? comm_await_survivors(comm_world) : collective_barrier(comm_world, FORM_FINAL, NULL);
    /* A barrier need not read the queue, which may hold the data of a freed receive. */
    progress_poll();
    if (!settings.check || error || !runtime_has_one_session())
        return error;
    leftovers_report_messages(call_current_site());
    if (origins_are_kept())
        leaks_report(NULL);
    else
        leftovers_report_requests();
    return MPI_SUCCESS;
}

int world_finalize(void)
{
    if (phase != RUNNING)
        return wrong_phase();
    phase = FINALIZING;
    int error = finish_communication();
    if (error) {
        phase = RUNNING;
        return error;
    }
    runtime_leave(NULL);
    comm_undefine_all();
    phase = FINALIZED;
    return MPI_SUCCESS;
}

void world_initialized(int *flag)
{
    *flag = phase >= RUNNING;
}

void world_finalized(int *flag)
{
    *flag = phase == FINALIZED;
}

int world_query_thread(int *provided)
{
    if (phase < RUNNING)
        return wrong_phase();
    *provided = thread_level;
    return MPI_SUCCESS;
}

int world_is_thread_main(int *flag)
{
    if (phase < RUNNING)
        return wrong_phase();
    *flag = pthread_equal(pthread_self(), main_thread) != 0;
    return MPI_SUCCESS;
}
