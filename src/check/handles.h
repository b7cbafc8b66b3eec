/* Handles that the program never frees, and requests that it frees too early. Only if origins_are_kept(). */
#pragma once

#include "object/origin.h"
#include "object/session.h"

void handles_watch(void);

/* Tells of the leaks among the objects that end with this session, or with the world model if it is null. */
void leaks_report(const struct session *session);

/* At the process's end, of all others. Datatypes, ops, infos, error handlers and keys belong to no session, so until
 * then the program may free them, if need be in a session that it has yet to open. */
void leaks_report_last(void);

/* For MPI_Alloc_mem and MPI_Free_mem. The second needs no lock. */
void leaks_add_memory(void *memory, int64_t size);
void leaks_remove_memory(void *memory);

/* Where the block that holds this address ends, or 0. */
uintptr_t leaks_memory_end(uintptr_t address);
