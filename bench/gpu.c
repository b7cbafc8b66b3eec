/* Rows for messages in GPU memory, each size beside the driver's own copies. The driver is loaded by name, so that the
 * benchmark builds without the toolkit. */
#include "bench.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_IN_FLIGHT = 16 };

static void *driver;
static char *device_out, *device_in, *pinned;
static int (*copy_bytes)(uintptr_t to, uintptr_t from, size_t bytes), (*synchronize)(void);

static void require(int error, const char *name)
{
    if (!error)
        return;
    fprintf(stderr, "bench: %s has failed with %d on rank %d\n", name, error, rank);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void *function(const char *name)
{
    void *found = dlsym(driver, name);
    require(found ? 0 : -1, name);
    return found;
}

#define CALL(name, parameters, ...) require(((int(*) parameters)function(name))(__VA_ARGS__), name)

static void open_device(void)
{
    int count, device;
    void *context;
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) {
        fprintf(stderr, "bench: the suite gpu needs the CUDA driver: %s\n", dlerror());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    CALL("cuInit", (unsigned), 0);
    CALL("cuDeviceGetCount", (int *), &count);
    CALL("cuDeviceGet", (int *, int), &device, count ? rank % count : 0);
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, device);
    CALL("cuCtxSetCurrent", (void *), context);
    CALL("cuMemAlloc_v2", (char **, size_t), &device_out, (size_t)buffer_bytes);
    CALL("cuMemAlloc_v2", (char **, size_t), &device_in, (size_t)buffer_bytes);
    CALL("cuMemHostAlloc", (char **, size_t, unsigned), &pinned, (size_t)buffer_bytes, 0);
    *(void **)&copy_bytes = function("cuMemcpy");
    *(void **)&synchronize = function("cuCtxSynchronize");
}

/* Only on rank 0, which then has the bus to itself. */
static void copy(char *to, const char *from, int bytes)
{
    if (rank > 0)
        return;
    require(copy_bytes((uintptr_t)to, (uintptr_t)from, (size_t)bytes), "cuMemcpy");
    require(synchronize(), "cuCtxSynchronize");
}

static void copy_to_host(int bytes)
{
    copy(pinned, device_out, bytes);
}

static void copy_to_device(int bytes)
{
    copy(device_in, pinned, bytes);
}

static void copy_within_device(int bytes)
{
    copy(device_in, device_out, bytes);
}

static void device_ping_pong(int bytes)
{
    for (int sender = 0; rank < 2 && sender < 2; sender++)
        if (rank == sender)
            MPI_Send(device_out, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(device_in, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int in_flight(int bytes)
{
    return bytes > buffer_bytes / MOST_IN_FLIGHT ? buffer_bytes / bytes : MOST_IN_FLIGHT;
}

static void device_stream(int bytes)
{
    MPI_Request requests[MOST_IN_FLIGHT];
    if (rank > 1)
        return;
    for (int i = 0; i < in_flight(bytes); i++)
        if (rank == 0)
            MPI_Isend(device_out + i * bytes, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(device_in + i * bytes, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(in_flight(bytes), requests, MPI_STATUSES_IGNORE);
    if (rank == 0)
        MPI_Recv(incoming, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(outgoing, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

void suite_gpu(void)
{
    static const int sizes[] = {8, 64 * KIB, MIB, 16 * MIB};
    open_device();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        measure_bytes("copy to host", copy_to_host, sizes[i], 1);
        measure_bytes("copy to device", copy_to_device, sizes[i], 1);
        measure_bytes("copy within device", copy_within_device, sizes[i], 1);
        measure_bytes("host latency", ping_pong, sizes[i], 2);
        measure_bytes("device latency", device_ping_pong, sizes[i], 2);
        measure_bytes("device bandwidth", device_stream, sizes[i], in_flight(sizes[i]));
    }
}
