/* A child process with a pipe in each direction: the forked agent, or a remote command. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

/* The end of a remote command's standard error is kept. This holds all of ssh's warning about a changed key. */
enum { STDERR_TAIL_BYTES = 1536 };

struct subprocess {
    pid_t pid;
    int input, output; /* from it, and to it */

    /* Of a remote command. */
    struct event *deadline, *errors;
    char stderr_tail[STDERR_TAIL_BYTES];
    void (*on_errors)(void); /* if set, it is called when the tail has grown */
    bool spares_children;    /* when it is killed */
    bool is_left_running;    /* in place of being killed; it then gets SIGKILL alone, when this process ends */
};

/* Returns as fork does. The child gets its ends of the pipes in `ends`. */
pid_t subprocess_fork(struct subprocess *process, int ends[2]);

/* The same for a remote command, whose standard streams the pipes become. `due` is as for loop_count_down. */
pid_t subprocess_start(struct subprocess *process, int seconds, void (*due)(void *argument), void *argument);

/* Until when a remote command may end by itself, if its pipes are closed now. */
int64_t subprocess_deadline(void);

/* Kills the process at the deadline. Returns its status as a shell gives it. */
int subprocess_await(const struct subprocess *process, int64_t deadline);

/* The same, and then reads the rest of its standard error and calls its events off. */
int subprocess_end(struct subprocess *process, int64_t deadline);
