/* What becomes of a rank's environment where a command leads out of its surroundings: into a container, to a further
 * launcher, to another network namespace, or to a cleared environment. As in environment.h, nothing here allocates or
 * calls the C library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* This stands between the name of a command and the result of boundary_obstacle. */
#define BOUNDARY_OBSTACLE ", which hides the job, so an MPI program there would be rank 0 of 1; "
#define BOUNDARY_ENGINES "docker podman nerdctl"

struct boundary {
    const char *program;
    char *const *arguments, *const *environment;
    char *const *inherited; /* the job's variables, for an environment that has been cleared; may be NULL */
    bool hides_tutti;       /* the program could not load Tutti's library */
};

/* Whether this is one of the variables by which a process finds its job, or a setting. */
bool boundary_is_job_variable(const char *variable);

/* NULL, or the way out, if this command keeps the job's variables from the program that it runs. */
const char *boundary_obstacle(const char *program, char *const *arguments, char *const *environment);

/* Returns the environment for the program: the same one, or a copy in `memory`, which has boundary_room bytes. Rank 0
 * reports an obstacle. */
char *const *boundary_cross(const struct boundary *boundary, void *memory);
size_t boundary_room(const struct boundary *boundary);

/* The result lasts until the calling function returns. */
#define CROSSED(boundary) boundary_cross(boundary, __builtin_alloca(boundary_room(boundary)))
