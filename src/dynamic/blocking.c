/* The caller keeps making progress, since the service thread runs no user functions. */
#include "dynamic/blocking.h"

#include "base/lock.h"
#include "base/process.h"
#include "message/core/progress.h"
#include "message/inspect/inspect.h"

struct work {
    void (*run)(void *subject);
    void *subject;
    bool is_done;
};

static int running;

/* Leaving the lock wakes the thread that waits. */
static void *run(void *argument)
{
    struct work *work = argument;
    work->run(work->subject);
    lock_acquire();
    work->is_done = true;
    lock_release();
    return NULL;
}

static bool is_done(void *work)
{
    return ((struct work *)work)->is_done;
}

void blocking_run(void (*work)(void *subject), void *subject)
{
    struct work state = {work, subject, false};
    lock_expect_threads();
    wait_report_facts.open_ports++; /* as at a port, something outside the job ends the wait */
    pthread_t thread = process_start_thread(run, &state, "tutti-blocking");
    running++;
    progress_wait(is_done, &state);
    running--;
    wait_report_facts.open_ports--;
    lock_release();
    pthread_join(thread, NULL);
    lock_acquire();
}

bool blocking_is_running(void)
{
    return running > 0;
}
