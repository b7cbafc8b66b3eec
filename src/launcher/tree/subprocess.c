/* A child process with a pipe in each direction. */
#include "launcher/tree/subprocess.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_GRACE_MS = 1000 };

pid_t subprocess_fork(struct subprocess *process, int ends[2])
{
    int down[2], up[2];
    or_die(pipe2(down, O_CLOEXEC), "make a pipe to an agent");
    or_die(pipe2(up, O_CLOEXEC), "make a pipe from an agent");
    process->pid = or_die(fork(), "start an agent");
    process->input = up[0];
    process->output = down[1];
    ends[0] = down[0];
    ends[1] = up[1];
    close(process->pid ? ends[0] : process->input);
    close(process->pid ? ends[1] : process->output);
    return process->pid;
}

static void on_errors(int descriptor, short what UNUSED, void *argument)
{
    struct subprocess *process = argument;
    char bytes[STDERR_TAIL_BYTES + PIPE_BUF];
    char *end = stpcpy(bytes, process->stderr_tail), *next = end;
    ssize_t count = read(descriptor, next, PIPE_BUF);
    if (count == 0)
        event_del(process->errors);
    for (; count > 0; count--, next++)
        if (*next == '\n' || (unsigned char)*next >= ' ')
            *end++ = *next;
    *end = '\0';
    stpcpy(process->stderr_tail, end - bytes < STDERR_TAIL_BYTES ? bytes : end - (STDERR_TAIL_BYTES - 1));
    if (process->on_errors)
        process->on_errors();
}

pid_t subprocess_start(struct subprocess *process, int seconds, void (*due)(void *argument), void *argument)
{
    int ends[2], errors[2];
    or_die(pipe2(errors, O_CLOEXEC), "make a pipe from the remote command");
    if (subprocess_fork(process, ends) == 0) {
        setsid(); /* it has no terminal to ask questions on, or to be stopped from */
        dup2(ends[0], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
        return 0;
    }
    close(errors[1]);
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    process->errors = loop_watch(errors[0], EV_READ, on_errors, process);
    process->deadline = loop_count_down(seconds, due, argument);
    return process->pid;
}

int64_t subprocess_deadline(void)
{
    return clock_nanoseconds() + (int64_t)EXIT_GRACE_MS * MILLISECOND;
}

int subprocess_await(const struct subprocess *process, int64_t deadline)
{
    sigset_t children = SIGNAL_SET(SIGCHLD);
    int status = 0;
    while (waitpid(process->pid, &status, WNOHANG) == 0) {
        int64_t left = deadline - clock_nanoseconds();
        if (left > 0) {
            sigtimedwait(&children, NULL, &(struct timespec){(time_t)(left / SECOND), (long)(left % SECOND)});
        } else if (process->is_left_running) {
            break;
        } else {
            if (!process->spares_children)
                kill(-process->pid, SIGKILL);
            kill(process->pid, SIGKILL); /* it may not lead its group yet */
            waitpid(process->pid, &status, 0);
        }
    }
    return remote_status(status);
}

int subprocess_end(struct subprocess *process, int64_t deadline)
{
    int status = subprocess_await(process, deadline), descriptor = event_get_fd(process->errors);
    on_errors(descriptor, EV_READ, process);
    event_free(process->errors);
    close(descriptor);
    event_del(process->deadline);
    return status;
}
