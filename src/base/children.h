/* A process's children, as /proc lists them. The caller frees the results. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

pid_t *children_of_this_thread(size_t *count);

/* Those of all its threads. `visit`, unless null, is shown each thread once its children have been read. */
pid_t *children_of(pid_t pid, size_t *count, void (*visit)(pid_t thread, void *argument), void *argument);
