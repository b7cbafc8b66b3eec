/* The variables that redirect a program. Nothing here allocates or calls the C library, so it works after vfork and
 * before that library is initialised. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For the stubs of all sonames, and their libraries. */
enum { PRELOADS_BYTES = 1024 };

/* The value that the loader sees, which is the last, or NULL. `prefix` ends with the equals sign. */
char *environment_value(char *const *environment, const char *prefix);

/* Lists the stubs that a program needs preloaded, because in this environment the loader would give it
 * another MPI. It is looked for in `folders` if those are given and its name has no slash. Returns `preloads`. */
const char *environment_preloads(char *const *environment, const char *program, const char *folders,
                                 char preloads[static PRELOADS_BYTES]);

/* The loader takes both as separators. valgrind, which edits the list, takes only the colon. */
#define PRELOADS_END " :"

/* If the environment has REDIRECT_VARIABLE, adds what else the redirection needs, and puts `preloads` in front of
 * LD_PRELOAD, with PRELOADS_END after them. Returns the environment itself if that changes nothing, and otherwise a
 * copy in `memory`, which has environment_room bytes. */
char *const *environment_complete(char *const *environment, const char *preloads, void *memory);
size_t environment_room(char *const *environment, const char *preloads);

/* The result lasts until the calling function returns. */
#define COMPLETED(environment, preloads) \
    environment_complete(environment, preloads, __builtin_alloca(environment_room(environment, preloads)))
