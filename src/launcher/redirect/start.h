/* What the redirect module has learnt at the program's start, and how it refuses an MPI. */
#pragma once

#include "launcher/redirect/elf_names.h"

#include <linux/limits.h>

/* The tree's lib/, which is empty where the module is to do nothing, and LD_LIBRARY_PATH as the loader has read it.
 * They are copies, since a program may overwrite its first environment. */
extern char start_lib[PATH_MAX], start_library_path[ARG_MAX];

/* The job's variables and REDIRECT_VARIABLE, as the program got them; NULL if it is in no job of mpiexec. */
extern char **start_variables;

/* Whether a program that is started now could not load Tutti's library, since this process has entered a container. */
bool start_hides_tutti(void);

/* Exits if this library, which has no stub, is an MPI: it would make each process rank 0 of a job of its own. */
void refuse_if_mpi(const struct elf_file *library);
