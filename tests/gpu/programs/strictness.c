/* strictness [MISUSE]: checks that the stand-in is as strict as the other tests assume, or commits a fatal misuse. */
#include "gpu/mirror.h"

enum { BYTES = 1000 };

static char host[BYTES];

static CUdeviceptr address_of(struct mirror mirror)
{
    return (CUdeviceptr)mirror.address;
}

static unsigned long long id_of(struct mirror mirror)
{
    unsigned long long id;
    CU(cuPointerGetAttribute, &id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address_of(mirror));
    return id;
}

static void copies_are_late(CUstream stream)
{
    struct mirror device = mirror_of(host, 1, ON_DEVICE);
    int late = 0, rounds = 100;
    for (int round = 0; round < rounds; round++) {
        char source = 1;
        CU(cuMemcpyAsync, address_of(device), (CUdeviceptr)&source, 1, stream);
        source = 2;
        while (cuda.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
            continue;
        mirror_pull(device);
        late += host[0] == 2;
    }
    CHECK(late > rounds / 2 && late < rounds, "%d copies were late", late);
    CHECK_EQUAL(cuda.standin_count("copies"), rounds);
    CHECK_EQUAL(cuda.standin_count("bytes to device"), rounds);
    mirror_free(device);
}

static void errors_are_returned(CUstream stream)
{
    struct mirror device = mirror_of(host, BYTES, ON_DEVICE), other = mirror_on(host, BYTES, ON_DEVICE, 1);
    CUdeviceptr from = (CUdeviceptr)host;
    CHECK_EQUAL(cuda.cuMemcpyAsync(address_of(device) + 1, from, BYTES, stream), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(cuda.cuMemcpyAsync(address_of(other), from, BYTES, stream), CUDA_ERROR_INVALID_CONTEXT);
    CU(cuCtxSetCurrent, other.context);
    CHECK_EQUAL(cuda.cuMemcpyAsync(address_of(other), from, BYTES, stream), CUDA_ERROR_INVALID_HANDLE);
    CU(cuCtxSetCurrent, NULL);
    CHECK_EQUAL(cuda.cuMemcpy(address_of(device), from, BYTES), CUDA_ERROR_INVALID_CONTEXT);
    CU(cuCtxSetCurrent, device.context);
    CU(cuMemHostRegister_v2, host, BYTES, 0);
    CHECK_EQUAL(cuda.cuMemHostRegister_v2(host + 1, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    CU(cuMemHostUnregister, host);
    cuda.standin_fail("cuStreamQuery", CUDA_ERROR_UNKNOWN, 1, 1);
    for (int call = 0; call < 3; call++)
        CHECK_EQUAL(cuda.cuStreamQuery(stream), call == 1 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS);

    unsigned long long id = id_of(device);
    mirror_free(device);
    struct mirror again = mirror_of(host, BYTES, ON_DEVICE);
    CHECK(again.address == device.address && id_of(again) != id, "the address is new, or the id is not");
    mirror_free(again);
    mirror_free(other);
}

/* With `frees_early`, the exporter does not wait for the importer. */
static void share(bool frees_early)
{
    memset(host, 1 + world_rank, BYTES);
    struct mirror own = mirror_of(host, BYTES, ON_DEVICE), pooled = mirror_of(host, BYTES, ON_POOL);
    CUipcMemHandle handles[2];
    CUdeviceptr opened;
    CHECK_EQUAL(cuda.cuIpcGetMemHandle(handles, address_of(own) + 1), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(cuda.cuIpcGetMemHandle(handles, address_of(pooled)), CUDA_ERROR_INVALID_VALUE);
    CU(cuIpcGetMemHandle, &handles[world_rank], address_of(own));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE, MPI_COMM_WORLD);
    CHECK_EQUAL(cuda.cuIpcOpenMemHandle_v2(&opened, handles[world_rank], 1), CUDA_ERROR_INVALID_CONTEXT);
    CU(cuIpcOpenMemHandle_v2, &opened, handles[1 - world_rank], 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (frees_early && world_rank == 1)
        mirror_free(own);
    MPI_Barrier(MPI_COMM_WORLD);
    CU(cuMemcpy, (CUdeviceptr)host, opened, BYTES);
    CHECK_EQUAL(host[BYTES - 1], 2 - world_rank);
    CU(cuIpcCloseMemHandle, opened);
    MPI_Barrier(MPI_COMM_WORLD);
    mirror_free(own);
    mirror_free(pooled);
}

int main(int argc, char **argv)
{
    const char *misuse = argc > 1 ? argv[1] : "";
    CUstream stream;
    test_start();
    driver_start();
    CU(cuCtxSetCurrent, gpu_contexts[0]);
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (strncmp(misuse, "touch-", 6) == 0)
        return *(volatile char *)mirror_of(host, BYTES,
                                           strstr(misuse, "pool")  ? ON_POOL
                                           : strstr(misuse, "vmm") ? ON_VMM
                                                                   : ON_DEVICE)
                    .address;
    if (strcmp(misuse, "free-in-flight") == 0) {
        struct mirror device = mirror_of(host, BYTES, ON_DEVICE);
        cuda.standin_delay(60000000);
        CU(cuMemcpyAsync, address_of(device), (CUdeviceptr)host, BYTES, stream);
        mirror_free(device);
    }
    if (strcmp(misuse, "destroyed-context") == 0) {
        CU(cuCtxDestroy_v2, gpu_contexts[2]);
        CU(cuCtxGetId, gpu_contexts[2], &(unsigned long long){0});
    }
    copies_are_late(stream);
    errors_are_returned(stream);
    share(strcmp(misuse, "free-exported") == 0);
    return test_finish();
}
