/* Timing the program's MPI calls, for mpiexec --report. All of it is guarded by the library's lock. */
#pragma once

#include "base/compiler.h"

enum { BYTES_SHM, BYTES_KERNEL_COPY, BYTES_TCP, BYTES_FABRIC, BYTES_GPU_STAGED, BYTES_GPU_DIRECT, BYTE_ROUTES };

/* All that one rank has spent in one MPI function. Times are in nanoseconds. */
struct call_profile {
    int64_t count, time, longest;
    uint64_t site_offset; /* of the longest call, in `site`, which is empty if all were brief */
    char name[40];
    char site[256];
};

struct rank_profile {
    int64_t time, time_in_mpi; /* the latter: while any thread was in a call */
    uint64_t bytes[BYTE_ROUTES];
};

void profile_start(void);

/* Ends the timing of this thread's current call, passes each function's record to `take`, and frees the records. */
struct rank_profile profile_stop(void (*take)(const struct call_profile *call));
