/* The standard's keys that say how a program is to be started, which a spawn and mpiexec share. */
#pragma once

#include "base/compiler.h"

/* mpiexec gives a rank each key of its program, for MPI_INFO_ENV, in a variable of this prefix and the key's name. */
#define LAUNCH_KEY_PREFIX "TUTTI_INFO_"

/* Removes those of the job that this process is part of, so that they do not reach another. */
void launch_keys_clear(void);

/* The largest count up to `most` that the key soft allows, or -1. Returns NULL, or a message that the caller frees. */
char *launch_keys_choose_count(const char *soft, int most, int64_t *count);
