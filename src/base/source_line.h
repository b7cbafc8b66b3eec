/* The function, file and line of a place in a program. */
#pragma once

#include "base/compiler.h"

/* `function` and `line` are null where unknown; the latter is "file:line". */
typedef void source_line_receiver(void *argument, int index, const char *function, const char *line);

/* Calls `receive` for each offset, and again for each function that the place is inlined in. Lines need addr2line and
 * debug information that is quick to read; names need only a symbol table. */
void source_lines_find(const char *program, const uint64_t *offsets, int count, source_line_receiver *receive,
                       void *argument);

/* "file:line", which the caller frees; or null. */
char *source_line_find(const char *program, uint64_t offset);

/* All questions share a few seconds. This starts them anew. */
void source_lines_renew_time(void);
