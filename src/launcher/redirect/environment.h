/* The variables that redirect a program. Nothing here allocates or calls the C library, so it works after vfork and
 * before that library is initialised. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JOIN(text, room, ...) join_texts(text, room, (const char *const[]){__VA_ARGS__, NULL})

/* Writes as much as fits, and returns the length of the whole, as snprintf does. */
size_t join_texts(char *text, size_t room, const char *const *parts);

/* Whether a list with colons or spaces between its entries has this one. */
bool list_has(const char *list, const char *entry);

/* The value that the loader sees, which is the last, or NULL. `prefix` ends with the equals sign. */
char *environment_value(char *const *environment, const char *prefix);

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
