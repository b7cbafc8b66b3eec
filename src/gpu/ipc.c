/* Shares allocations between the processes of a host. Opening one is slow, so the last few stay open. That keeps their
 * memory alive after its owner has freed it, so each is closed once it is idle, or its address has been used again. */
#include "gpu/cuda.h"

#include "base/clock.h"
#include "base/random.h"

#include <string.h>

enum { IMPORTS = 16 };

struct import {
    struct cuda_context *context; /* null if the entry is free */
    uint64_t epoch;
    struct gpu_ticket ticket;
    uintptr_t address; /* 0 if the driver has refused, which is as slow to learn */
    int users;
    int64_t last_used;
};

static struct import imports[IMPORTS];
static atomic_int import_count;
static uint64_t own_name;

uintptr_t gpu_allocation_end(const void *address)
{
    uintptr_t base = 0;
    size_t size = 0;
    int attributes[] = {CUDA_POINTER_RANGE_START, CUDA_POINTER_RANGE_SIZE};
    int result =
        cuda.cuPointerGetAttributes(COUNT_OF(attributes), attributes, (void *[]){&base, &size}, (uintptr_t)address);
    return result == CUDA_OK && (uintptr_t)address - base < size ? base + size : 0;
}

bool gpu_export(struct gpu_place *place, const void *address, int64_t bytes, struct gpu_ticket *ticket)
{
    unsigned long long allocation = 0;
    unsigned is_capable = 0;
    uintptr_t base = 0;
    size_t size = 0;
    int attributes[] = {CUDA_POINTER_BUFFER_ID, CUDA_POINTER_IS_IPC_CAPABLE, CUDA_POINTER_RANGE_START,
                        CUDA_POINTER_RANGE_SIZE};
    if (cuda.cuPointerGetAttributes(COUNT_OF(attributes), attributes,
                                    (void *[]){&allocation, &is_capable, &base, &size}, (uintptr_t)address) != CUDA_OK)
        return false;
    uint64_t offset = (uintptr_t)address - base;
    if (!is_capable || offset > size || (uint64_t)bytes > size - offset)
        return false;

    pthread_mutex_lock(&cuda_mutex);
    struct cuda_ipc_handle handle = {0};
    int result = cuda_enter(cuda_context_of(place), &(const char *){NULL});
    if (result == CUDA_OK) {
        result = CUDA_TRY(cuIpcGetMemHandle, &handle, base);
        cuda_leave();
    }
    if (result == CUDA_OK) {
        if (!own_name)
            random_fill(&own_name, sizeof own_name);
        *ticket = (struct gpu_ticket){own_name, allocation, base, size, offset, {0}};
        memcpy(ticket->handle, handle.bytes, sizeof handle);
    }
    pthread_mutex_unlock(&cuda_mutex);
    return result == CUDA_OK;
}

static void close_import(struct import *import)
{
    if (!import->context)
        return;
    if (import->address && cuda_reenter(import->context, import->epoch)) {
        (void)CUDA_TRY(cuIpcCloseMemHandle, import->address);
        cuda_leave();
    }
    *import = (struct import){0};
    import_count--;
}

static bool stands_in_the_way(const struct import *import, const struct cuda_context *context,
                              const struct gpu_ticket *ticket)
{
    const struct gpu_ticket *old = &import->ticket;
    if (!import->context || old->exporter != ticket->exporter)
        return false;
    bool is_freed = old->allocation != ticket->allocation && old->base < ticket->base + ticket->size &&
                    ticket->base < old->base + old->size;
    /* Only one context of a device may open what a process has exported. */
    bool is_rival = import->context != context && import->context->place.device == context->place.device;
    return is_freed || is_rival || import->epoch != import->context->epoch;
}

/* The context is current. */
static struct import *find_or_open(struct cuda_context *context, const struct gpu_ticket *ticket)
{
    struct import *oldest = NULL;
    for (struct import *import = imports; import < imports + IMPORTS; import++) {
        if (stands_in_the_way(import, context, ticket)) {
            if (import->users)
                return NULL;
            close_import(import);
        }
        if (import->context == context && import->ticket.exporter == ticket->exporter &&
            import->ticket.allocation == ticket->allocation)
            return import;
        if (!import->users && (!oldest || import->last_used < oldest->last_used))
            oldest = import;
    }
    if (!oldest)
        return NULL;
    close_import(oldest);
    *oldest = (struct import){context, context->epoch, *ticket, .last_used = clock_nanoseconds()};
    import_count++;
    struct cuda_ipc_handle handle;
    memcpy(handle.bytes, ticket->handle, sizeof handle);
    if (CUDA_TRY(cuIpcOpenMemHandle, &oldest->address, handle, CUDA_IPC_LAZY_PEERS) != CUDA_OK)
        oldest->address = 0;
    return oldest;
}

void *gpu_import(struct gpu_place *place, const struct gpu_ticket *ticket)
{
    struct cuda_context *context = cuda_context_of(place);
    void *address = NULL;
    pthread_mutex_lock(&cuda_mutex);
    if (ticket->exporter != own_name && cuda_enter(context, &(const char *){NULL}) == CUDA_OK) {
        struct import *import = find_or_open(context, ticket);
        cuda_leave();
        if (import && import->address) {
            import->users++;
            address = (void *)(import->address + (uintptr_t)ticket->offset);
        }
    }
    pthread_mutex_unlock(&cuda_mutex);
    return address;
}

void gpu_release(const void *imported)
{
    pthread_mutex_lock(&cuda_mutex);
    for (struct import *import = imports; import < imports + IMPORTS; import++) {
        if (import->users && (uintptr_t)imported - import->address < import->ticket.size) {
            import->users--;
            import->last_used = clock_nanoseconds();
            break;
        }
    }
    pthread_mutex_unlock(&cuda_mutex);
}

static void close_unused_since(int64_t time)
{
    for (struct import *import = imports; import < imports + IMPORTS; import++)
        if (!import->users && import->last_used <= time)
            close_import(import);
}

bool gpu_close_idle(void)
{
    if (!atomic_load_explicit(&import_count, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&cuda_mutex);
    close_unused_since(clock_coarse_nanoseconds() - (int64_t)GPU_IDLE_MS * MILLISECOND);
    pthread_mutex_unlock(&cuda_mutex);
    return import_count > 0;
}

void cuda_stop_imports(void)
{
    close_unused_since(INT64_MAX);
}

void cuda_forget_tickets(void)
{
    memset(imports, 0, sizeof imports);
    import_count = 0;
    own_name = 0;
}
