/* The steps of a checkpoint in a rank. The service thread takes them all, and keeps the lock from the first to the
 * last; it is that thread whose image waits for the agent. Going on and restarting differ only in who wakes it. */
#include "runtime/checkpoint.h"

#include "base/lock.h"
#include "base/text.h"
#include "collective/checkpoint.h"
#include "dynamic/readiness.h"
#include "file/checkpoint.h"
#include "job/checkpoint.h"
#include "job/link.h"
#include "message/messages.h"
#include "net/events.h"
#include "runtime/environment.h"
#include "runtime/replaced_files.h"
#include "trace/trace.h"
#include "transport/async_progress.h"
#include "transport/core/service.h"
#include "window/checkpoint.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* A context keeps its device open. */
static enum readiness devices_readiness(void)
{
    static const struct {
        const char *prefix, *kind;
    } devices[] = {{"/dev/nvidia", "CUDA"}, {"/dev/kfd", "ROCm"}, {"/dev/dri/", "GPU"}};
    enum readiness readiness = READY;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[32] = "";
        if (readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1) <= 0)
            continue;
        for (size_t i = 0; i < COUNT_OF(devices); i++)
            if (text_after(path, devices[i].prefix))
                readiness = checkpoint_refuse("has a %s context (%s is open), and a GPU's state cannot be saved",
                                              devices[i].kind, path);
    }
    if (folder)
        closedir(folder);
    return readiness;
}

static enum readiness ask_layers(void)
{
    static enum readiness (*const questions[])(void) = {
        devices_readiness, dynamic_readiness, messages_readiness, collectives_readiness, windows_readiness,
    };
    enum readiness worst = READY;
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        worst = (enum readiness)max64(worst, questions[i]());
    return worst;
}

static bool quiesce_layers(void)
{
    if (!collectives_quiesce())
        return false;
    if (messages_quiesce())
        return true;
    collectives_go_on();
    return false;
}

static void suspend_layers(void)
{
    wtime_suspend();
    messages_suspend();
    windows_suspend();
    trace_stop();
}

static void resume_layers(void)
{
    messages_resume();

    wtime_propose();
    collectives_resume();
    windows_resume();
    files_resume();

    checkpoint_barrier(true, NULL);
    wtime_resume();
    messages_release();
}

static void rejoin(bool is_restart)
{
    wtime_set_clock(is_restart);
    job_rejoin();
    trace_start();
    service_thread.requests = or_die(checkpoint_open_socket(), "make a socket for checkpoints");
    info_set(&info_environment, "host", job.host);
    lock_expect_threads();
}

static void save(void)
{
    if (checkpoint_vote(ask_layers()) && quiesce_layers()) {
        suspend_layers();
        rejoin(replaced_files_park(windows_obey_agent));
        resume_layers();
    }
    checkpoint_finish();
}

static void on_call(void)
{
    enum checkpoint_call call = checkpoint_take_call();
    if (call == CALL_HOLD) {
        save();
    } else if (call == CALL_HUNG_UP) {
        service_thread.requests = -1;
        checkpoint_close_socket();
    }
}

/* A child is imaged with its parent, so it must hold no connection; and its MPI_Finalize must not hang up for both. */
static void in_forked_child(void)
{
    if (service_thread.requests < 0)
        return;
    checkpoint_forget_socket();
    service_forget_listening();
    events_drop_network();
}

void checkpoints_start(void)
{
    static bool watches_forks;
    if (!job_is_savable())
        return;
    watches_forks = watches_forks || pthread_atfork(NULL, NULL, in_forked_child) == 0;
    int socket = checkpoint_open_socket();
    if (socket < 0) {
        job_offer_checkpoints(-1);
    } else if (!service_listen(&async_progress_client, socket, on_call)) {
        checkpoint_close_socket();
        job_offer_checkpoints(-1);
    }
}

void checkpoints_stop(void)
{
    if (service_thread.requests < 0)
        return;
    service_thread.requests = -1;
    checkpoint_close_socket();
    service_end_listening();
}
