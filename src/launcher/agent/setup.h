/* What a program starts with on this host: its file, directory and environment. */
#pragma once

#include "launcher/wire/launch.h"

struct setup {
    char *path;      /* NULL if the program was not found */
    char *real_path; /* the same, from the root directory, for debuggers */
    char **command, **environment;
    char **as_script; /* see program_as_script */
    int directory;    /* a descriptor */
};

/* Dies if the directory cannot be entered. `variables` become part of the environment, and are not copied. This
 * process is left in that directory and environment. */
struct setup setup_make(const struct launch *launch, const struct plan_program *program, char **variables);

/* What one rank starts with, under those of its program's `wrappers` that name it. Dies if one is missing. */
struct setup setup_wrap(struct setup setup, char **wrappers, int rank);
