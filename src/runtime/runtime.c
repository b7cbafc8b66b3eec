/* Starts the library for its first session, grants thread levels, and takes the library apart when it is unloaded. */
#include "runtime/runtime.h"

#include "base/lock.h"
#include "base/settings.h"
#include "check/bounds.h"
#include "check/buffers.h"
#include "check/handles.h"
#include "check/windows.h"
#include "collective/collective.h"
#include "comm/agree.h"
#include "dynamic/names.h"
#include "dynamic/port.h"
#include "file/nonblocking.h"
#include "gpu/gpu.h"
#include "job/job.h"
#include "job/peers.h"
#include "message/messages.h"
#include "message/p2p/buffered.h"
#include "object/error_code.h"
#include "object/one_abi.h"
#include "observe/traffic.h"
#include "runtime/checkpoint.h"
#include "runtime/environment.h"
#include "runtime/profile_details.h"
#include "trace/trace.h"
#include "transport/shared_memory.h"

#include <unistd.h>

/* Atomic, as the destructor must not wait for the lock of a process that exits from inside a call. */
static atomic_int sessions;
static _Atomic pid_t started_in;

static void start(void)
{
    started_in = getpid();
    /* First, so that a wrong setting ends the job with one message. */
    job_join();
    settings_load();
    if (!job.rejoins)
        job.first_uses_shm = settings.transports & TRANSPORT_SHM;
    crash_handler_start();
    /* Before anything waits for a peer: from here on, an exit is a death that the agent must act on. */
    job_set_active(true);
#ifndef WITHOUT_DESCRIPTORS
    if (settings.check)
        buffer_checks_start();
#endif
    trace_start();
    agreements_start();
    messages_start();
    wtime_start();
    process_info_fill(&info_environment);
    if (origins_are_kept()) {
        bounds_start();
        handles_watch();
        check_windows();
    }
}

void runtime_enter(void)
{
    one_abi_enforce();
    if (messaging.is_running)
        shared_memory_set_deserted(false);
    if (sessions++ > 0)
        return;
    if (started_in)
        job_set_active(true);
    else
        start();
    job_start_profile();
    profile_details_start();
    checkpoints_start();
}

void runtime_leave(const struct session *session)
{
    one_abi_enforce();
    buffered_await(NULL, session);
    bool is_last = runtime_has_one_session();
    if (is_last) {
        checkpoints_stop();
        shared_memory_set_deserted(true);
        if (session)
            revocations_await();
        nonblocking_stop();
        names_withdraw_all();
        ports_close_all();
        messages_take_leave();
    }
    /* The wait dropped the lock, so another session may have begun. */
    if (--sessions == 0) {
        messages_end_gpu_copies();
        gpu_stop();
        profile_details_stop();
        job_send_profile();
        job_set_active(false);
    } else if (is_last) {
        checkpoints_start();
    }
}

bool runtime_has_started(void)
{
    return started_in != 0;
}

bool runtime_has_one_session(void)
{
    return sessions == 1;
}

/* While a session is open, other threads may be inside. A forked child shares its parent's transports. */
__attribute__((destructor)) static void unload(void)
{
    if (sessions > 0 || (started_in && started_in != getpid()))
        return;
    lock_acquire();
    if (started_in && origins_are_kept())
        leaks_report_last();
    trace_stop();
    traffic_stop();
    if (started_in)
        messages_stop();
    agreements_stop();
    objects_free_all();
    collectives_stop();
    info_clear(&info_environment);
    error_codes_free_all();
    external_peers_free_all();
    job_leave();
    lock_release();
}

/* The values of the thread levels differ between ABIs. */
static const struct thread_level {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

static const struct thread_level *granted(int required)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(thread_levels) && thread_levels[i].level < required)
        i++;
    return &thread_levels[i];
}

int thread_level_granted(int required)
{
    return granted(required)->level;
}

const char *thread_level_name(int level)
{
    return granted(level)->name;
}

bool thread_level_named(const char *name, int *level)
{
    for (size_t i = 0; i < COUNT_OF(thread_levels); i++) {
        if (info_text_is(name, thread_levels[i].name)) {
            *level = thread_levels[i].level;
            return true;
        }
    }
    return false;
}
