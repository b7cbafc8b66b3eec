/* What is used of NVIDIA's driver interface, so that no toolkit is needed to build, and what this folder shares of it.
 */
#pragma once

#include "gpu/gpu.h"

#include <pthread.h>

enum cuda_result {
    CUDA_OK = 0,
    CUDA_INVALID_VALUE = 1,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_DEINITIALIZED = 4,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_CONTEXT = 201,
    CUDA_NOT_READY = 600,
    CUDA_CONTEXT_IS_DESTROYED = 709,
};

enum cuda_pointer_attribute {
    CUDA_POINTER_CONTEXT = 1,
    CUDA_POINTER_MEMORY_TYPE = 2,
    CUDA_POINTER_SYNC_MEMOPS = 6,
    CUDA_POINTER_BUFFER_ID = 7,
    CUDA_POINTER_IS_MANAGED = 8,
    CUDA_POINTER_DEVICE_ORDINAL = 9,
    CUDA_POINTER_IS_IPC_CAPABLE = 10,
    CUDA_POINTER_RANGE_START = 11,
    CUDA_POINTER_RANGE_SIZE = 12,
};

enum { CUDA_MEMORY_HOST = 1, CUDA_MEMORY_DEVICE = 2, CUDA_DEVICE_MAX_PITCH = 11 };
enum {
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_DISABLE_TIMING = 2,
    CUDA_CAPTURE_RELAXED = 2,
    CUDA_REGISTER_PORTABLE = 1,
    CUDA_IPC_LAZY_PEERS = 1
};

struct cuda_rows_side {
    size_t x, y;
    int memory_type;
    const void *host;
    uintptr_t device;
    void *array;
    size_t pitch;
};

/* CUDA_MEMCPY2D */
struct cuda_rows {
    struct cuda_rows_side from, to;
    size_t width, height;
};

struct cuda_ipc_handle {
    char bytes[64];
};

/* Each function's name, the suffix of its symbol, and its parameters. */
#define CUDA_FUNCTIONS(F)                                                       \
    F(cuGetErrorName, "", int, const char **)                                   \
    F(cuPointerGetAttributes, "", unsigned, int *, void **, uintptr_t)          \
    F(cuPointerSetAttribute, "", const void *, int, uintptr_t)                  \
    F(cuThreadExchangeStreamCaptureMode, "", int *)                             \
    F(cuDeviceGet, "", int *, int)                                              \
    F(cuDeviceGetAttribute, "", int *, int, int)                                \
    F(cuDevicePrimaryCtxRetain, "", void **, int)                               \
    F(cuDevicePrimaryCtxRelease, "_v2", int)                                    \
    F(cuCtxGetId, "", void *, unsigned long long *)                             \
    F(cuCtxPushCurrent, "_v2", void *)                                          \
    F(cuCtxPopCurrent, "_v2", void **)                                          \
    F(cuStreamCreate, "", void **, unsigned)                                    \
    F(cuStreamSynchronize, "", void *)                                          \
    F(cuStreamDestroy, "_v2", void *)                                           \
    F(cuEventCreate, "", void **, unsigned)                                     \
    F(cuEventRecord, "", void *, void *)                                        \
    F(cuEventQuery, "", void *)                                                 \
    F(cuEventDestroy, "_v2", void *)                                            \
    F(cuMemcpyAsync, "", uintptr_t, uintptr_t, size_t, void *)                  \
    F(cuMemcpy2DAsync, "_v2", const struct cuda_rows *, void *)                 \
    F(cuMemHostAlloc, "", void **, size_t, unsigned)                            \
    F(cuMemFreeHost, "", void *)                                                \
    F(cuMemHostRegister, "_v2", void *, size_t, unsigned)                       \
    F(cuMemHostUnregister, "", void *)                                          \
    F(cuIpcGetMemHandle, "", struct cuda_ipc_handle *, uintptr_t)               \
    F(cuIpcOpenMemHandle, "_v2", uintptr_t *, struct cuda_ipc_handle, unsigned) \
    F(cuIpcCloseMemHandle, "", uintptr_t)

struct cuda_functions {
#define CUDA_MEMBER(name, suffix, ...) int (*name)(__VA_ARGS__);
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER
};

extern HIDDEN struct cuda_functions cuda;

/* The result of one of the driver's functions, which an old driver may lack. */
enum { CUDA_MISSING = -1 };
#define CUDA_TRY(name, ...) (cuda.name ? cuda.name(__VA_ARGS__) : CUDA_MISSING)

/* The same as an MPI error. */
#define CUDA_CALL(name, ...) cuda_check(CUDA_TRY(name, __VA_ARGS__), #name)
int cuda_check(int result, const char *call);

/* Copies in different directions have their own streams, so that they overlap. */
enum gpu_direction { GPU_TO_HOST, GPU_FROM_HOST, GPU_BETWEEN_DEVICES, GPU_DIRECTIONS };

struct gpu_queue {
    struct cuda_context *context;
    void *stream;
};

struct cuda_context {
    struct gpu_place place;
    struct cuda_context *next;
    void *handle;
    int retains; /* of a primary context */
    int max_pitch;
    /* A reset or destruction ends all that was made in the context. The epoch then changes, and so it does in
     * gpu_stop() and in a forked child. No call may be given a destroyed handle, so a witness tells: a pinned byte that
     * goes with the context. Where there is none, the context's id has to do. */
    uint64_t epoch;
    void *witness;
    unsigned long long witness_id, id;
    bool has_tried_witness;
    struct gpu_queue queues[GPU_DIRECTIONS];
    void **spare_events;
    size_t spare_count;
};

static inline struct cuda_context *cuda_context_of(struct gpu_place *place)
{
    return CONTAINER_OF(place, struct cuda_context, place);
}

/* Takes the loaded library of this name for the driver, unless it is the toolkit's stub. */
void cuda_adopt(const char *library);
int cuda_locate(const void *address, struct gpu_place **place);

/* Guards all state of the driver's. The functions below need it. */
extern HIDDEN pthread_mutex_t cuda_mutex;

/* Makes the context current until cuda_leave(), and brings its epoch up to date. Returns the driver's result, and the
 * name of the call that has failed. */
int cuda_enter(struct cuda_context *context, const char **call);
void cuda_leave(void);

/* False if what was made in the context during `epoch` is known to be gone. Its handle may then be invalid. */
bool cuda_lasts(struct cuda_context *context, uint64_t epoch);

/* Enters the context only if that still exists. */
bool cuda_reenter(struct cuda_context *context, uint64_t epoch);

void cuda_stop_pool(void);
void cuda_stop_imports(void);

/* In a forked child. */
void cuda_forget_pool(void);
void cuda_forget_tickets(void);
void cuda_forget_copies(void);
