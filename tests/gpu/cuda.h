/* The part of the CUDA driver's interface that the tests know, and the controls of the stand-in. It shares nothing with
 * src/gpu/, so that a mistake in either shows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult, CUdevice;
typedef uintptr_t CUdeviceptr;
typedef struct cuda_context *CUcontext;
typedef struct cuda_stream *CUstream;
typedef struct cuda_event *CUevent;
typedef unsigned long long CUmemGenericAllocationHandle;

/* clang-format off */
#define CUDA_RESULTS(X) \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) \
    X(DEINITIALIZED, 4) X(STUB_LIBRARY, 34) X(NO_DEVICE, 100) \
    X(INVALID_DEVICE, 101) X(INVALID_CONTEXT, 201) X(MAP_FAILED, 205) \
    X(ALREADY_MAPPED, 208) X(ECC_UNCORRECTABLE, 214) X(PEER_ACCESS_UNSUPPORTED, 217) \
    X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) X(NOT_READY, 600) \
    X(ILLEGAL_ADDRESS, 700) X(CONTEXT_IS_DESTROYED, 709) X(HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(HOST_MEMORY_NOT_REGISTERED, 713) X(LAUNCH_FAILED, 719) X(NOT_PERMITTED, 800) \
    X(NOT_SUPPORTED, 801) X(SYSTEM_DRIVER_MISMATCH, 803) X(STREAM_CAPTURE_UNSUPPORTED, 900) \
    X(UNKNOWN, 999)
/* clang-format on */
#define CUDA_RESULT(name, value) CUDA_ERROR_##name = (value),
enum { CUDA_SUCCESS, CUDA_RESULTS(CUDA_RESULT) };

enum { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2, CU_MEMORYTYPE_UNIFIED = 4 };
enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
    CU_POINTER_ATTRIBUTE_HOST_POINTER,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID,
    CU_POINTER_ATTRIBUTE_IS_MANAGED,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE,
};
enum {
    CU_DEVICE_ATTRIBUTE_MAX_PITCH = 11,
    CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING = 41,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY = 83,
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
};
enum {
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEMHOSTREGISTER_PORTABLE = 1,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
};

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    char bytes[16];
} CUuuid;

typedef struct {
    struct cuda_side {
        size_t XInBytes, Y;
        int MemoryType;
        void *Host;
        CUdeviceptr Device;
        void *Array;
        size_t Pitch;
    } src, dst;
    size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
    int type, id;
} CUmemLocation;

typedef struct {
    int type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;

typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

/* clang-format off */
#define CUDA_FUNCTIONS(X) \
    X(cuInit, unsigned flags) \
    X(cuDriverGetVersion, int *version) \
    X(cuGetErrorName, CUresult error, const char **text) \
    X(cuGetErrorString, CUresult error, const char **text) \
    X(cuDeviceGetCount, int *count) \
    X(cuDeviceGet, CUdevice *device, int ordinal) \
    X(cuDeviceGetName, char *name, int length, CUdevice device) \
    X(cuDeviceGetPCIBusId, char *id, int length, CUdevice device) \
    X(cuDeviceGetUuid, CUuuid *uuid, CUdevice device) \
    X(cuDeviceGetUuid_v2, CUuuid *uuid, CUdevice device) \
    X(cuDeviceTotalMem_v2, size_t *bytes, CUdevice device) \
    X(cuDeviceGetAttribute, int *value, int attribute, CUdevice device) \
    X(cuDeviceCanAccessPeer, int *can, CUdevice device, CUdevice peer) \
    X(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device) \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice device) \
    X(cuDevicePrimaryCtxReset_v2, CUdevice device) \
    X(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active) \
    X(cuCtxCreate_v2, CUcontext *context, unsigned flags, CUdevice device) \
    X(cuCtxDestroy_v2, CUcontext context) \
    X(cuCtxPushCurrent_v2, CUcontext context) \
    X(cuCtxPopCurrent_v2, CUcontext *context) \
    X(cuCtxSetCurrent, CUcontext context) \
    X(cuCtxGetCurrent, CUcontext *context) \
    X(cuCtxGetDevice, CUdevice *device) \
    X(cuCtxGetId, CUcontext context, unsigned long long *id) \
    X(cuCtxSynchronize, void) \
    X(cuMemAlloc_v2, CUdeviceptr *address, size_t bytes) \
    X(cuMemAllocManaged, CUdeviceptr *address, size_t bytes, unsigned flags) \
    X(cuMemAllocAsync, CUdeviceptr *address, size_t bytes, CUstream stream) \
    X(cuMemFree_v2, CUdeviceptr address) \
    X(cuMemGetAllocationGranularity, size_t *bytes, const CUmemAllocationProp *properties, int option) \
    X(cuMemAddressReserve, CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr wish, \
      unsigned long long flags) \
    X(cuMemAddressFree, CUdeviceptr address, size_t bytes) \
    X(cuMemCreate, CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, \
      unsigned long long flags) \
    X(cuMemRelease, CUmemGenericAllocationHandle handle) \
    X(cuMemMap, CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
      unsigned long long flags) \
    X(cuMemUnmap, CUdeviceptr address, size_t bytes) \
    X(cuMemSetAccess, CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count) \
    X(cuMemHostAlloc, void **address, size_t bytes, unsigned flags) \
    X(cuMemFreeHost, void *address) \
    X(cuMemHostRegister_v2, void *address, size_t bytes, unsigned flags) \
    X(cuMemHostUnregister, void *address) \
    X(cuMemGetAddressRange_v2, CUdeviceptr *base, size_t *bytes, CUdeviceptr address) \
    X(cuPointerGetAttribute, void *value, int attribute, CUdeviceptr address) \
    X(cuPointerGetAttributes, unsigned count, int *attributes, void **values, CUdeviceptr address) \
    X(cuPointerSetAttribute, const void *value, int attribute, CUdeviceptr address) \
    X(cuIpcGetMemHandle, CUipcMemHandle *handle, CUdeviceptr address) \
    X(cuIpcOpenMemHandle_v2, CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) \
    X(cuIpcCloseMemHandle, CUdeviceptr address) \
    X(cuStreamCreate, CUstream *stream, unsigned flags) \
    X(cuStreamDestroy_v2, CUstream stream) \
    X(cuStreamQuery, CUstream stream) \
    X(cuStreamSynchronize, CUstream stream) \
    X(cuThreadExchangeStreamCaptureMode, int *mode) \
    X(cuLaunchHostFunc, CUstream stream, void (*function)(void *), void *argument) \
    X(cuEventCreate, CUevent *event, unsigned flags) \
    X(cuEventDestroy_v2, CUevent event) \
    X(cuEventRecord, CUevent event, CUstream stream) \
    X(cuEventQuery, CUevent event) \
    X(cuEventSynchronize, CUevent event) \
    X(cuMemcpy, CUdeviceptr to, CUdeviceptr from, size_t bytes) \
    X(cuMemcpyAsync, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) \
    X(cuMemcpy2DAsync_v2, const CUDA_MEMCPY2D *copy, CUstream stream)
/* clang-format on */

#pragma GCC visibility push(default)
#define CUDA_PROTOTYPE(name, ...) CUresult name(__VA_ARGS__);
CUDA_FUNCTIONS(CUDA_PROTOTYPE)

/* The calls of a function so far, or "calls", "copies", "pageable copies", "copies in flight", "bytes to host", "bytes
 * to device" or "bytes between devices". Any other name ends the process. */
int64_t standin_count(const char *name);
/* After `skip` more calls, the function returns `error` so many `times`; -1 is for ever. "calls" is all. */
void standin_fail(const char *function, CUresult error, int skip, int times);
/* From now on, a copy takes at least so long. */
void standin_delay(long microseconds);
/* Makes two allocations that touch out of one, as a real driver often gives them. The second is not for IPC. */
void standin_split(CUdeviceptr address);
/* While this is set, the thread's calls are the test's own: they are not counted, delayed or made to fail. */
void standin_own_calls(bool are_own);
/* While this is set, it is as if another thread captured a graph in the global mode. */
void standin_capture(bool is_now_capturing);
#pragma GCC visibility pop
