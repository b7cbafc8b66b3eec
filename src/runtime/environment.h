/* What a program can ask about the library and its process, and the small calls that belong to no object. */
#pragma once

#include "object/info.h"

#include <stdlib.h>

void environment_version(int *version, int *subversion);
void environment_library_version(char *text, int *length);
void environment_processor_name(char *name, int *length);
_Noreturn void environment_abort(MPI_Comm comm, int code);

/* MPI_Pcontrol is a hook for profilers: the standard has the library itself do nothing. */
static inline void environment_profiling_hook(void)
{
}

/* `base` points to a pointer. */
int environment_alloc_mem(MPI_Aint size, const struct info *info, void *base);
void environment_free_mem(void *memory);

/* `kind` is one of the constants MPIX_GPU_SUPPORT_. */
bool environment_supports_gpu(int kind);
int environment_query_gpu(int kind, int *is_supported);

/* How the process was started, as MPI_INFO_ENV and MPI_Info_create_env tell it. */
void process_info_fill(struct info *info);
void process_info_create(int argc, char *argv[], struct info **created);

/* Agrees on MPI_Wtime's origin with the other ranks of this host. */
void wtime_start(void);

double wtime_now(void);
double wtime_tick(void);

/* Across a checkpoint, in this order: before the segment goes; on waking; once there is a segment; after a barrier. */
void wtime_suspend(void);
void wtime_set_clock(bool is_restart);
void wtime_propose(void);
void wtime_resume(void);
