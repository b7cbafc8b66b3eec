/* The stand-in's devices and contexts. */
#include "standin.h"

#include <stdio.h>

enum { DEEPEST = 16 };

bool is_initialized;
static int device_count, physical[MOST_DEVICES];
static struct cuda_context primaries[MOST_DEVICES], *created;
static unsigned long long last_id;
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

static void describe_uuid(int number, CUuuid *uuid)
{
    memset(uuid, 0x11 * (number + 1), sizeof *uuid);
}

/* An ordinal, or the start of a UUID. */
static int device_named(const char *name, int installed)
{
    if (strncmp(name, "GPU-", 4) != 0)
        return *name >= '0' && *name <= '9' ? (int)strtol(name, NULL, 10) : installed;
    long digit = strtol((char[]){name[4], 0}, NULL, 16);
    return digit ? (int)digit - 1 : installed;
}

CUresult cuInit(unsigned flags)
{
    ENTER(cuInit, NOTHING);
    if (flags || is_initialized)
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    int installed = (int)number_in("STANDIN_DEVICES", 2);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (device_count = 0; device_count < MOST_DEVICES; device_count++) {
        physical[device_count] = visible ? device_named(visible, installed) : device_count;
        if (physical[device_count] >= installed)
            break;
        primaries[device_count].device = device_count;
        if (visible)
            visible = strchr(visible, ',') ? strchr(visible, ',') + 1 : "";
    }
    is_initialized = device_count > 0;
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(cuDriverGetVersion, NOTHING);
    *version = 12040;
    return CUDA_SUCCESS;
}

bool is_device(CUdevice device)
{
    return device >= 0 && device < device_count;
}

#define ENTER_DEVICE(name, device) \
    ENTER(name, INITIALIZED);      \
    if (!is_device(device))        \
    return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGetCount(int *count)
{
    ENTER(cuDeviceGetCount, INITIALIZED);
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(cuDeviceGet, ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER_DEVICE(cuDeviceGetName, device);
    (void)snprintf(name, length, "Stand-in GPU %d", physical[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    ENTER_DEVICE(cuDeviceGetPCIBusId, device);
    const char *given = getenv("STANDIN_BUS_IDS");
    for (int i = 0; given && i < physical[device]; i++)
        given = strchr(given, ',') ? strchr(given, ',') + 1 : NULL;
    if (given)
        (void)snprintf(id, length, "%.*s", (int)strcspn(given, ","), given);
    else
        (void)snprintf(id, length, "0000:%02X:00.0", 0xa0 + physical[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER_DEVICE(cuDeviceGetUuid, device);
    describe_uuid(physical[device], uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER_DEVICE(cuDeviceGetUuid_v2, device);
    describe_uuid(physical[device], uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER_DEVICE(cuDeviceTotalMem_v2, device);
    *bytes = (size_t)2 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    ENTER_DEVICE(cuDeviceGetAttribute, device);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        *value = INT32_MAX;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 0;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
        *value = 1;
        return CUDA_SUCCESS;
    default:
        undefined("device attribute %d is not imitated", attribute);
    }
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    ENTER_DEVICE(cuDeviceCanAccessPeer, device);
    *can = device != peer;
    return is_device(peer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static void activate(CUcontext context)
{
    context->id = ++last_id;
    context->default_stream = new_stream(context, 0);
}

static void deactivate(CUcontext context)
{
    destroy_streams_of(context);
    free_memory_of(context);
    context->id = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_DEVICE(cuDevicePrimaryCtxRetain, device);
    *context = &primaries[device];
    if (!primaries[device].id)
        activate(*context);
    primaries[device].retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER_DEVICE(cuDevicePrimaryCtxRelease_v2, device);
    if (!primaries[device].retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primaries[device].retained)
        deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER_DEVICE(cuDevicePrimaryCtxReset_v2, device);
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER_DEVICE(cuDevicePrimaryCtxGetState, device);
    *flags = 0;
    *active = primaries[device].id != 0;
    return CUDA_SUCCESS;
}

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static bool is_created(CUcontext context)
{
    CUcontext known = created;
    while (known && known != context)
        known = known->next;
    return known && known->id;
}

static void check_exists(CUcontext context)
{
    if (!is_created(context) && !(context >= primaries && context < primaries + device_count))
        undefined("a context is used after it was destroyed");
}

static CUresult push(CUcontext context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    check_exists(context);
    if (depth == DEEPEST)
        undefined("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

/* The handle of a destroyed context comes back, as any freed memory may. */
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    ENTER_DEVICE(cuCtxCreate_v2, device);
    (void)flags;
    CUcontext made = created;
    while (made && made->id)
        made = made->next;
    if (!made) {
        made = zeroed(sizeof *made);
        made->next = created;
        created = made;
    }
    made->device = device;
    activate(made);
    return push(*context = made);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER(cuCtxDestroy_v2, INITIALIZED);
    if (!is_created(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    deactivate(context);
    depth -= current_context() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(cuCtxPushCurrent_v2, INITIALIZED);
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(cuCtxPopCurrent_v2, INITIALIZED);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(cuCtxSetCurrent, INITIALIZED);
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(cuCtxGetCurrent, INITIALIZED);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(cuCtxGetDevice, CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER(cuCtxGetId, context ? INITIALIZED : CONTEXT);
    if (context)
        check_exists(context);
    *id = (context ? context : current_context())->id;
    return *id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}
