/* The info keys that say which kinds of memory an object takes. Every object takes all that the process supports. */
#pragma once

#include "object/comm.h"
#include "object/info.h"

#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"
#define MEMORY_ASSERTION_KEY "mpi_assert_memory_alloc_kinds"

/* Sets the first key, for an object of `session`, or of the world model if that is null. */
void memory_kinds_describe(struct info *info, const struct session *session);

/* The assertion in `info`. Null if it has none, or one with an unsupported kind, which the standard has us ignore. */
const char *memory_kinds_assertion(const struct info *info);

/* For a new window or file: copies that assertion, if any. */
void memory_kinds_keep_assertion(struct info *hints, const struct info *info);

/* The info of a window or file on `comm`. */
void memory_kinds_dup_hints(const struct info *hints, const struct comm *comm, struct info **created);
