/* The CUDA driver for a test, be it the real one or the stand-in. It is loaded at its first use, as Python does it. */
#pragma once

#include "cuda.h"

#include "../mpi/check.h"

#include <dlfcn.h>
#include <pthread.h>

#define CUDA_POINTER(name, ...) __typeof__(name) *(name);
#define STANDIN_FUNCTIONS(X) \
    X(standin_count, )       \
    X(standin_fail, ) X(standin_delay, ) X(standin_own_calls, ) X(standin_capture, ) X(standin_split, )
static struct {
    CUDA_FUNCTIONS(CUDA_POINTER)
    STANDIN_FUNCTIONS(CUDA_POINTER)
} cuda;

/* The primary contexts of the first two devices, and another one on the first. */
static CUcontext gpu_contexts[3];
static int gpu_context_count;

#define CU(name, ...) check_equal_at(__FILE__, __LINE__, #name, cuda.name(__VA_ARGS__), CUDA_SUCCESS)

/* Loads the driver without calling it. */
static inline void driver_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(library, "%s", dlerror());
#define CUDA_LOOK_UP(name, ...) cuda.name = (__typeof__(cuda.name))dlsym(library, #name);
    CUDA_FUNCTIONS(CUDA_LOOK_UP)
    STANDIN_FUNCTIONS(CUDA_LOOK_UP)
}

static inline void own_calls(bool are_own)
{
    if (cuda.standin_own_calls)
        cuda.standin_own_calls(are_own);
}

static inline void make_contexts(void)
{
    int devices;
    driver_load();
    own_calls(true);
    CU(cuInit, 0);
    CU(cuDeviceGetCount, &devices);
    for (CUdevice device; gpu_context_count < devices && gpu_context_count < 2; gpu_context_count++) {
        CU(cuDeviceGet, &device, gpu_context_count);
        CU(cuDevicePrimaryCtxRetain, &gpu_contexts[gpu_context_count], device);
    }
    CU(cuCtxCreate_v2, &gpu_contexts[gpu_context_count], 0, 0);
    CU(cuCtxPopCurrent_v2, &gpu_contexts[gpu_context_count++]);
    own_calls(false);
}

/* Leaves no context current. */
static inline void driver_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_contexts);
}

static inline bool is_standin(void)
{
    driver_start();
    return cuda.standin_count;
}
