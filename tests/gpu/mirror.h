/* A mirror is a copy of some host memory in a kind of memory of the CUDA driver's. The test computes on the host
 * memory, gives MPI the mirror, and pushes and pulls between the two. ON_HOST, they are one, and the driver is not
 * loaded. */
#pragma once

#include "driver.h"

#include <stdatomic.h>
#include <string.h>

enum memory_kind { ON_HOST, ON_PINNED, ON_DEVICE, ON_MANAGED, ON_POOL, ON_VMM, MEMORY_KINDS };

struct mirror {
    void *host, *address;
    size_t bytes, reserved;
    enum memory_kind kind;
    CUcontext context;
};

static atomic_long mirrors_on_devices;

/* Whether the MPI tests are to put their buffers on GPUs. */
static inline bool uses_gpus(void)
{
    return getenv("TEST_GPU");
}

static inline void mirror_enter(struct mirror mirror)
{
    own_calls(true);
    CU(cuCtxPushCurrent_v2, mirror.context);
}

static inline void mirror_leave(struct mirror mirror)
{
    CU(cuCtxPopCurrent_v2, &mirror.context);
    own_calls(false);
}

/* The address for MPI of something in the host memory. */
static inline void *mirror_at(struct mirror mirror, const void *host)
{
    return (void *)((uintptr_t)mirror.address + ((uintptr_t)host - (uintptr_t)mirror.host));
}

/* On the default stream, which does not wait for the library's copies, and so hides none that is late. */
static inline void mirror_copy(struct mirror mirror, void *to, const void *from, size_t bytes)
{
    if (mirror.kind == ON_HOST || !bytes)
        return;
    mirror_enter(mirror);
    CU(cuMemcpy, (CUdeviceptr)to, (CUdeviceptr)from, bytes);
    CU(cuStreamSynchronize, NULL);
    mirror_leave(mirror);
}

static inline void mirror_push_part(struct mirror mirror, const void *host, size_t bytes)
{
    mirror_copy(mirror, mirror_at(mirror, host), host, bytes);
}

static inline void mirror_pull_part(struct mirror mirror, void *host, size_t bytes)
{
    mirror_copy(mirror, host, mirror_at(mirror, host), bytes);
}

static inline void mirror_push(struct mirror mirror)
{
    mirror_push_part(mirror, mirror.host, mirror.bytes);
}

static inline void mirror_pull(struct mirror mirror)
{
    mirror_pull_part(mirror, mirror.host, mirror.bytes);
}

/* One piece of physical memory for each granule. */
static inline CUdeviceptr map_virtual_memory(size_t bytes, size_t *reserved)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUdeviceptr address;
    size_t granule;
    CU(cuCtxGetDevice, &properties.location.id);
    CU(cuMemGetAllocationGranularity, &granule, &properties, 0);
    *reserved = (bytes + granule - 1) / granule * granule;
    CU(cuMemAddressReserve, &address, *reserved, 0, 0, 0);
    for (size_t at = 0; at < *reserved; at += granule) {
        CUmemGenericAllocationHandle handle;
        CU(cuMemCreate, &handle, granule, &properties, 0);
        CU(cuMemMap, address + at, granule, 0, handle, 0);
        CU(cuMemRelease, handle);
    }
    CU(cuMemSetAccess, address, *reserved, &(CUmemAccessDesc){properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
       1);
    return address;
}

/* It starts with the host memory's contents. `context` picks one of gpu_contexts, round and round. */
static inline struct mirror mirror_on(void *host, size_t bytes, enum memory_kind kind, int context)
{
    struct mirror mirror = {host, host, bytes, .kind = kind};
    if (kind == ON_HOST)
        return mirror;
    driver_start();
    mirror.context = gpu_contexts[context % gpu_context_count];
    mirror_enter(mirror);
    CUdeviceptr address = 0;
    bytes += !bytes;
    if (kind == ON_PINNED)
        CU(cuMemHostAlloc, &mirror.address, bytes, CU_MEMHOSTREGISTER_PORTABLE);
    else if (kind == ON_DEVICE)
        CU(cuMemAlloc_v2, &address, bytes);
    else if (kind == ON_MANAGED)
        CU(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    else if (kind == ON_POOL)
        CU(cuMemAllocAsync, &address, bytes, NULL);
    else
        address = map_virtual_memory(bytes, &mirror.reserved);
    CU(cuStreamSynchronize, NULL);
    mirror_leave(mirror);
    if (kind != ON_PINNED) {
        mirror.address = (void *)address;
        mirrors_on_devices++;
    }
    mirror_push(mirror);
    return mirror;
}

static inline struct mirror mirror_of(void *host, size_t bytes, enum memory_kind kind)
{
    return mirror_on(host, bytes, kind, 0);
}

/* Of a random kind and context if uses_gpus(). Each rank chooses for itself, and leaves the test's own numbers alone.
 */
static inline struct mirror mirror_any(void *host, size_t bytes)
{
    static const enum memory_kind kinds[] = {ON_HOST,   ON_HOST,   ON_PINNED,  ON_DEVICE, ON_DEVICE,
                                             ON_DEVICE, ON_DEVICE, ON_MANAGED, ON_POOL,   ON_VMM};
    static atomic_uint draws;
    if (!uses_gpus())
        return mirror_of(host, bytes, ON_HOST);
    uint64_t state = ((uint64_t)number_from_environment("SEED") << 40) + ((uint64_t)world_rank << 32) + draws++;
    uint64_t bits = random_next(&state);
    return mirror_on(host, bytes, kinds[bits % LENGTH(kinds)], (int)(bits >> 40));
}

/* Leaves the host memory alone. */
static inline void mirror_free(struct mirror mirror)
{
    CUdeviceptr address = (CUdeviceptr)mirror.address;
    if (mirror.kind == ON_HOST)
        return;
    mirror_enter(mirror);
    if (mirror.kind == ON_PINNED) {
        CU(cuMemFreeHost, mirror.address);
    } else if (mirror.kind == ON_VMM) {
        CU(cuMemUnmap, address, mirror.reserved);
        CU(cuMemAddressFree, address, mirror.reserved);
    } else {
        CU(cuMemFree_v2, address);
    }
    mirror_leave(mirror);
}

/* Pulls it first. */
static inline void mirror_close(struct mirror mirror)
{
    mirror_pull(mirror);
    mirror_free(mirror);
}

/* A run that was meant for GPUs must not pass on host memory alone. */
__attribute__((destructor)) static void check_gpus_were_used(void)
{
    if (uses_gpus()) {
        CHECK(mirrors_on_devices, "no buffer was on a GPU");
        CHECK(!is_standin() || cuda.standin_count("copies"), "the library has copied nothing to or from a GPU");
    }
}

/* With TEST_GPU=early, the driver is there before MPI_Init, as in a program that is linked with it. */
__attribute__((constructor)) static void start_driver_if_early(void)
{
    const char *when = getenv("TEST_GPU");
    if (when && strcmp(when, "early") == 0)
        driver_start();
}
