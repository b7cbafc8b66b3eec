/* The stand-in's memory. Device addresses lie in a range that nobody may touch; their contents are at the same offsets
 * of a sparse file, which is what another process maps for IPC. The lowest free address is always the next one used. */
#include "standin.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/* Each allocation's contents follow a header that starts with its id, for as long as it lives. */
enum { HEADER = 256, GRANULE = 2 << 20 };
static const size_t arena_bytes = (size_t)1 << (sizeof(size_t) < 8 ? 28 : 34);

struct handle {
    uint64_t process, offset, bytes, id;
    int pid, descriptor;
};

struct import {
    struct handle handle;
    int references;
    void *mapping;
    size_t mapped;
};

static char *addresses, *contents;
static int descriptor;
static uint64_t process; /* tells it from one with the same pid on another test host */
static unsigned long long last_id;
static struct allocation *on_devices, *on_host; /* the first is in the order of addresses */

static void open_arena(void)
{
    descriptor = memfd_create("stand-in GPU", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, (off_t)arena_bytes) || getentropy(&process, sizeof process))
        undefined("cannot make the devices' memory: %m");
    addresses = mmap(NULL, arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    contents = mmap(NULL, arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (addresses == MAP_FAILED || contents == MAP_FAILED)
        undefined("cannot map the devices' memory: %m");
    madvise(contents, arena_bytes, MADV_DONTDUMP);
    memcpy(contents, &process, sizeof process);
}

static size_t offset_of(const struct allocation *allocation)
{
    return allocation->address - (CUdeviceptr)(allocation->kind == MANAGED ? contents : addresses);
}

static uint64_t *header_of(const struct allocation *allocation)
{
    return (uint64_t *)(allocation->contents - HEADER);
}

static struct allocation *add(struct allocation **link, enum kind kind, void *address, size_t bytes)
{
    struct allocation *made = zeroed(sizeof *made);
    *made = (struct allocation){*link, kind, (CUdeviceptr)address, bytes, address, ++last_id, .accessible = bytes};
    if (kind != VMM)
        made->device = current_context()->device;
    if (kind != VMM && kind != POOL)
        made->context = current_context();
    return *link = made;
}

static CUresult allocate(enum kind kind, size_t bytes, CUdeviceptr *address)
{
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (!addresses)
        open_arena();
    size_t offset = (size_t)2 * HEADER;
    struct allocation **link = &on_devices;
    for (; *link && (offset_of(*link) < offset + HEADER || offset_of(*link) - offset - HEADER < bytes);
         link = &(*link)->next)
        offset = (offset_of(*link) + (*link)->bytes + (size_t)2 * HEADER - 1) / HEADER * HEADER;
    if (offset > arena_bytes || bytes > arena_bytes - offset)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct allocation *made = add(link, kind, (kind == MANAGED ? contents : addresses) + offset, bytes);
    made->contents = contents + offset;
    *header_of(made) = made->id;
    *address = made->address;
    return CUDA_SUCCESS;
}

static struct allocation *first_overlap(CUdeviceptr address, size_t bytes)
{
    for (int list = 0; list < 2; list++)
        for (struct allocation *each = list ? on_host : on_devices; each; each = each->next)
            if (address - each->address < each->bytes || each->address - address < bytes)
                return each;
    return NULL;
}

struct allocation *allocation_at(CUdeviceptr address)
{
    return first_overlap(address, 1);
}

bool overlaps_allocation(CUdeviceptr address, size_t bytes)
{
    return first_overlap(address, bytes) || (addresses && address - (CUdeviceptr)addresses < arena_bytes);
}

static struct allocation *starting_at(CUdeviceptr address, enum kind first, enum kind last)
{
    struct allocation *found = allocation_at(address);
    return found && found->address == address && found->kind >= first && found->kind <= last ? found : NULL;
}

static void check_idle(const struct allocation *allocation)
{
    if (allocation->copies && current_context())
        finish_default_stream(current_context());
    if (allocation->copies)
        undefined("%zu bytes at %p are given up while a copy uses them", allocation->bytes,
                  (void *)allocation->address);
}

static CUresult release(struct allocation *allocation)
{
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    check_idle(allocation);
    struct allocation **link = is_host_memory(allocation) ? &on_host : &on_devices;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    if (allocation->kind == HOST_ALLOCATED)
        munmap(allocation->contents, allocation->bytes);
    else if (allocation->import)
        munmap(allocation->import->mapping, allocation->import->mapped);
    else if (allocation->kind != HOST_REGISTERED)
        *header_of(allocation) = 0;
    free(allocation->import);
    free(allocation);
    return CUDA_SUCCESS;
}

void free_memory_of(CUcontext context)
{
    for (int list = 0; list < 2; list++)
        for (struct allocation *each = list ? on_host : on_devices, *next; each; each = next) {
            next = each->next;
            if (each->context == context)
                release(each);
        }
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    ENTER(cuMemAlloc_v2, CONTEXT);
    return allocate(PLAIN, bytes, address);
}

void standin_split(CUdeviceptr address)
{
    lock();
    struct allocation *first = allocation_at(address), *second = zeroed(sizeof *second);
    size_t kept = address - first->address;
    *second = *first;
    second->address = address;
    second->contents += kept;
    second->accessible = second->bytes -= kept;
    second->id = ++last_id;
    first->accessible = first->bytes = kept;
    first->next = second;
    unlock();
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    ENTER(cuMemAllocManaged, CONTEXT);
    return flags == CU_MEM_ATTACH_GLOBAL ? allocate(MANAGED, bytes, address) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    ENTER(cuMemAllocAsync, CONTEXT);
    (void)stream;
    return allocate(POOL, bytes, address);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(cuMemFree_v2, CONTEXT);
    return release(starting_at(address, PLAIN, POOL));
}

/* A reservation is mapped from its start on, and unmapped as a whole. Contents belong to it, and not to the handles. */

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties, int option)
{
    ENTER(cuMemGetAllocationGranularity, INITIALIZED);
    (void)option;
    *bytes = GRANULE;
    return is_device(properties->location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    ENTER(cuMemAddressReserve, INITIALIZED);
    (void)wish;
    CUresult result = bytes % GRANULE || alignment || flags ? CUDA_ERROR_INVALID_VALUE : allocate(VMM, bytes, address);
    if (!result)
        allocation_at(*address)->accessible = 0;
    return result;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    ENTER(cuMemAddressFree, INITIALIZED);
    struct allocation *range = starting_at(address, VMM, VMM);
    return range && range->bytes == bytes && !range->mapped ? release(range) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags)
{
    ENTER(cuMemCreate, INITIALIZED);
    if (!bytes || bytes % GRANULE || flags || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || !is_device(properties->location.id))
        return CUDA_ERROR_INVALID_VALUE;
    *handle = bytes + properties->location.id;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(cuMemRelease, INITIALIZED);
    return handle >= GRANULE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER(cuMemMap, INITIALIZED);
    struct allocation *range = allocation_at(address);
    if (!range || range->kind != VMM || address != range->address + range->mapped || offset || flags ||
        bytes != handle / GRANULE * GRANULE || bytes > range->bytes - range->mapped)
        return CUDA_ERROR_INVALID_VALUE;
    range->device = (CUdevice)(handle % GRANULE);
    range->mapped += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count)
{
    ENTER(cuMemSetAccess, INITIALIZED);
    struct allocation *range = starting_at(address, VMM, VMM);
    if (!range || bytes > range->mapped || count != 1 || access->location.id != range->device)
        return CUDA_ERROR_INVALID_VALUE;
    range->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bytes : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    ENTER(cuMemUnmap, INITIALIZED);
    struct allocation *range = starting_at(address, VMM, VMM);
    if (!range || bytes != range->mapped)
        return CUDA_ERROR_INVALID_VALUE;
    check_idle(range);
    range->mapped = range->accessible = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    ENTER(cuMemHostAlloc, CONTEXT);
    if (!bytes || flags > 7)
        return CUDA_ERROR_INVALID_VALUE;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    add(&on_host, HOST_ALLOCATED, *address = memory, bytes)->is_portable = true; /* with unified addressing */
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address)
{
    ENTER(cuMemFreeHost, CONTEXT);
    return release(starting_at((CUdeviceptr)address, HOST_ALLOCATED, HOST_ALLOCATED));
}

static bool is_mapped(void *address, size_t bytes)
{
    size_t before = (uintptr_t)address % getpagesize();
    return msync((char *)address - before, before + bytes, MS_ASYNC) == 0;
}

CUresult cuMemHostRegister_v2(void *address, size_t bytes, unsigned flags)
{
    ENTER(cuMemHostRegister_v2, CONTEXT);
    struct allocation *other = first_overlap((CUdeviceptr)address, bytes);
    if (other && other->kind == HOST_REGISTERED)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if (!bytes || flags > 15 || overlaps_allocation((CUdeviceptr)address, bytes) || !is_mapped(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    add(&on_host, HOST_REGISTERED, address, bytes)->is_portable = flags & CU_MEMHOSTREGISTER_PORTABLE;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    ENTER(cuMemHostUnregister, CONTEXT);
    struct allocation *range = starting_at((CUdeviceptr)address, HOST_REGISTERED, HOST_REGISTERED);
    if (range && !is_mapped(address, range->bytes))
        undefined("the memory at %p was unmapped while it was registered", address);
    return range ? release(range) : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    ENTER(cuMemGetAddressRange_v2, CONTEXT);
    const struct allocation *found = allocation_at(address);
    if (found && base)
        *base = found->address;
    if (found && bytes)
        *bytes = found->bytes;
    return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static void describe(CUdeviceptr address, int attribute, void *value)
{
    const struct allocation *found = allocation_at(address), none = {.kind = HOST_REGISTERED, .device = -2};
    const struct allocation *it = found ? found : &none;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = it->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !found ? 0 : is_host_memory(it) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = found ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = found && (is_host_memory(it) || it->kind == MANAGED) ? (void *)address : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = it->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = it->id;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = it->kind == MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = it->device;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = it->kind == PLAIN;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = it->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = it->bytes;
        break;
    default:
        undefined("pointer attribute %d is not imitated", attribute);
    }
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
    ENTER(cuPointerGetAttribute, INITIALIZED);
    if (!allocation_at(address))
        return CUDA_ERROR_INVALID_VALUE;
    describe(address, attribute, value);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address)
{
    ENTER(cuPointerGetAttributes, INITIALIZED);
    for (unsigned i = 0; i < count; i++)
        describe(address, attributes[i], values[i]);
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address)
{
    ENTER(cuPointerSetAttribute, CONTEXT);
    struct allocation *found = allocation_at(address);
    if (!found || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    if (found->kind == VMM)
        return CUDA_ERROR_NOT_SUPPORTED;
    found->sync_memops = *(const unsigned *)value;
    if (found->sync_memops && found->copies)
        finish_default_stream(found->context ? found->context : current_context());
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER(cuIpcGetMemHandle, CONTEXT);
    const struct allocation *found = starting_at(address, PLAIN, PLAIN);
    if (!found)
        return CUDA_ERROR_INVALID_VALUE;
    if (found->context != current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    struct handle made = {process, offset_of(found), found->bytes, found->id, getpid(), descriptor};
    memcpy(memset(handle, 0, sizeof *handle), &made, sizeof made);
    return CUDA_SUCCESS;
}

/* Gives the allocation's contents, or null if it is gone or on another host. */
static char *map_export(struct import *import)
{
    char path[64];
    uint64_t owner = 0, start = (import->handle.offset - HEADER) / getpagesize() * getpagesize();
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", import->handle.pid, import->handle.descriptor);
    char target[32] = "";
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "stand-in GPU"))
        return NULL;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    import->mapping = MAP_FAILED;
    import->mapped = import->handle.offset + import->handle.bytes - start;
    if (pread(file, &owner, sizeof owner, 0) == sizeof owner && owner == import->handle.process)
        import->mapping = mmap(NULL, import->mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)start);
    close(file);
    if (import->mapping == MAP_FAILED)
        return NULL;
    char *first = (char *)import->mapping + (import->handle.offset - start);
    if (*(uint64_t *)(first - HEADER) == import->handle.id)
        return first;
    munmap(import->mapping, import->mapped);
    return NULL;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER(cuIpcOpenMemHandle_v2, CONTEXT);
    struct import import = {.references = 1};
    const struct handle *wanted = memcpy(&import.handle, &handle, sizeof import.handle);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return CUDA_ERROR_INVALID_VALUE;
    if (wanted->process == process)
        return CUDA_ERROR_INVALID_CONTEXT;
    for (struct allocation *each = on_devices; each; each = each->next) {
        const struct handle *open = each->import ? &each->import->handle : NULL;
        if (!open || open->process != wanted->process || each->device != current_context()->device)
            continue;
        if (open->id == wanted->id && each->context != current_context())
            return CUDA_ERROR_INVALID_CONTEXT;
        if (open->id == wanted->id) {
            each->import->references++;
            *address = each->address;
            return CUDA_SUCCESS;
        }
        /* The exporter has freed what is still open here, and has used its address again. */
        if (open->offset - wanted->offset < wanted->bytes || wanted->offset - open->offset < open->bytes)
            return CUDA_ERROR_ALREADY_MAPPED;
    }
    char *first = map_export(&import);
    if (!first)
        return CUDA_ERROR_INVALID_HANDLE;
    if (allocate(IMPORTED, wanted->bytes, address)) {
        munmap(import.mapping, import.mapped);
        return CUDA_ERROR_MAP_FAILED;
    }
    struct allocation *made = allocation_at(*address);
    *header_of(made) = 0;
    made->contents = first;
    made->import = memcpy(zeroed(sizeof import), &import, sizeof import);
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER(cuIpcCloseMemHandle, CONTEXT);
    struct allocation *found = starting_at(address, IMPORTED, IMPORTED);
    if (found && found->context != current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    return found && --found->import->references ? CUDA_SUCCESS : release(found);
}

void check_still_exported(const struct allocation *allocation)
{
    if (allocation && allocation->import && *header_of(allocation) != allocation->import->handle.id)
        undefined("a copy uses memory that its exporter has freed");
}
