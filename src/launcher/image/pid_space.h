/* A pid namespace with a /proc of its own, in which restored processes find their old pids free. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Its process 1, the keeper, is a child of this process. The kernel kills all inside when the keeper ends. */
struct pid_space {
    pid_t keeper;
    int orders;         /* a socket, whose closing ends the keeper */
    int lifeline;       /* the reading end of a pipe that the keeper holds open */
    int64_t clock_lead; /* the seconds by which the clocks that count from the boot are ahead inside */
};

struct pid_space_needs {
    pid_t *pids; /* that new processes must keep clear of; they get sorted */
    size_t count;
    int64_t clock_lead;
    bool may_enter_user_namespace;
};

/* Gives this process, which must have one thread, all capabilities in a new user namespace in which it keeps its ids.
 * Its children lose them on exec. False with errno. */
bool pid_space_enter_user_namespace(void);

/* Whether this process has further groups, which CRIU could not restore in there. */
bool pid_space_would_hide_groups(void);

/* False with errno. */
bool pid_space_open(struct pid_space *self, const struct pid_space_needs *needs);

/* Returns as fork does. The child is inside, in the root directory. */
pid_t pid_space_fork(const struct pid_space *self);

enum pid_space_order {
    PID_SPACE_END_WHEN_EMPTY, /* that is, once the keeper has no orphans left */
    PID_SPACE_OUTLIVE,        /* the same, even if this process ends first */
};
void pid_space_order(const struct pid_space *self, enum pid_space_order order);

/* Once the keeper has been collected. */
void pid_space_close(struct pid_space *self);
