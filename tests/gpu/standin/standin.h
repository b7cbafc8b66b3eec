/* A stand-in for libcuda.so.1 that promises no more than the driver's documentation does.
 *
 * Device addresses fault when the CPU touches them. A copy is made only when it has been asked about a few times, or
 * waited for. What the documentation calls an error is one; what it leaves undefined ends the process with a message.
 *
 *   SEED                            decides how late each copy is
 *   STANDIN_DEVICES=N               the number of devices, 2 by default; CUDA_VISIBLE_DEVICES picks among them
 *   STANDIN_BUS_IDS=ID,ID           their PCI addresses
 *   STANDIN_FAIL=NAME:ERROR[:SKIP]  the function fails for ever after SKIP calls; commas separate several
 *   STANDIN_DELAY=MICROSECONDS      the least time for a copy
 *   STANDIN_REPORT=1                prints the counts that are not zero at the exit
 */
#pragma once

#include "../cuda.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 16 };

#define FUNCTION_COUNTER(name, ...) COUNT_##name,
enum counter {
    CALLS,
    COPIES,
    PAGEABLE_COPIES,
    COPIES_IN_FLIGHT,
    BYTES_TO_HOST,
    BYTES_TO_DEVICE,
    BYTES_BETWEEN_DEVICES,
    CUDA_FUNCTIONS(FUNCTION_COUNTER) COUNTERS
};

struct cuda_context {
    struct cuda_context *next;
    unsigned long long id; /* zero while it is not active */
    CUdevice device;
    int retained;
    CUstream default_stream;
};

enum kind { PLAIN, MANAGED, POOL, VMM, IMPORTED, HOST_ALLOCATED, HOST_REGISTERED };

struct allocation {
    struct allocation *next;
    enum kind kind;
    CUdeviceptr address;
    size_t bytes;
    char *contents;
    unsigned long long id;
    CUcontext context; /* none for POOL and VMM */
    CUdevice device;
    int copies; /* in flight */
    bool is_portable;
    unsigned sync_memops;
    size_t mapped, accessible; /* of VMM memory, from its start */
    struct import *import;
};

/* calls.c: one lock guards everything. ENTER takes it until the function returns, which it does at once on an error. */
enum need { NOTHING, INITIALIZED, CONTEXT };
#define ENTER(name, need)                                                         \
    __attribute__((cleanup(leave))) CUresult refusal = enter(COUNT_##name, need); \
    if (refusal)                                                                  \
    return refusal
CUresult enter(enum counter function, enum need need);
void leave(const CUresult *refusal);
void lock(void);
void unlock(void);
void count_up(enum counter counter, int64_t amount);
__attribute__((format(printf, 1, 2))) _Noreturn void undefined(const char *format, ...);
void *zeroed(size_t bytes);
long number_in(const char *variable, long otherwise);
extern _Thread_local bool calls_are_own, is_in_host_function;
extern long least_delay;

/* devices.c */
extern bool is_initialized;
bool is_device(CUdevice device);
CUcontext current_context(void);

/* memory.c */
struct allocation *allocation_at(CUdeviceptr address);
bool overlaps_allocation(CUdeviceptr address, size_t bytes);
void check_still_exported(const struct allocation *allocation);
void free_memory_of(CUcontext context);

/* streams.c */
CUstream new_stream(CUcontext context, unsigned flags);
void destroy_streams_of(CUcontext context);
void finish_default_stream(CUcontext context);

static inline bool is_host_memory(const struct allocation *allocation)
{
    return !allocation || allocation->kind >= HOST_ALLOCATED;
}
