/* Each task has a thread, which ends by writing the task's address to a pipe that the loop reads. */
#include "launcher/wire/task.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "launcher/wire/loop.h"

#include <fcntl.h>
#include <unistd.h>

struct thread_task {
    char *(*work)(void *argument);
    void (*done)(void *argument, char *result);
    void *argument;
    pthread_t thread;
};

static int finished[2] = {-1, -1};

static void *run(void *task)
{
    char *result = ((struct thread_task *)task)->work(((struct thread_task *)task)->argument);
    or_die((int)write(finished[1], &task, sizeof task), "report the end of a thread");
    return result;
}

static void on_finished(int descriptor, short what UNUSED, void *argument UNUSED)
{
    void *address, *result;
    or_die((int)read(descriptor, &address, sizeof address), "learn of the end of a thread");
    struct thread_task task = *(struct thread_task *)address;
    pthread_join(task.thread, &result);
    free(address);
    task.done(task.argument, result);
}

/* A job is not to end for want of a thread, so the loop then waits after all. */
static void run_in_loop(int descriptor UNUSED, short what UNUSED, void *address)
{
    struct thread_task task = *(struct thread_task *)address;
    free(address);
    task.done(task.argument, task.work(task.argument));
}

void task_run(char *(*work)(void *argument), void (*done)(void *argument, char *result), void *argument)
{
    if (finished[0] < 0 && pipe2(finished, O_CLOEXEC) == 0)
        loop_watch(finished[0], EV_READ, on_finished, NULL);
    struct thread_task *task = allocate(1, sizeof *task);
    *task = (struct thread_task){work, done, .argument = argument};
    if (finished[0] < 0 || process_try_thread(&task->thread, run, task, "tutti-task") != 0)
        loop_call_after(0, run_in_loop, task);
}
