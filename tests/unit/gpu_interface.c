/* src/gpu/ over the stand-in driver: copies against memcpy, contexts, errors, the pool, IPC, and what is left behind.
 * marks: gpu
 */
#include "base/clock.h"
#include "gpu/gpu.h"
#include "object/error.h"

#include "../gpu/mirror.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { BYTES = 4096, SLOTS = 20, CACHED = 16 };

#define OK(call) CHECK((call) == MPI_SUCCESS, "%s", error_explanation())

static int64_t calls(const char *name)
{
    return cuda.standin_count(name);
}

static struct gpu_place *place_of(struct mirror mirror)
{
    struct gpu_place *place;
    OK(gpu_locate(displace(mirror.address, (int64_t)mirror.bytes - 1), &place));
    CHECK_EQUAL(place != NULL, mirror.kind >= ON_DEVICE);
    return place;
}

static void check_reads(struct gpu_place *place, const void *address, char expected)
{
    char byte = (char)~expected;
    OK(gpu_copy(NULL, &byte, place, address, 1));
    CHECK_EQUAL(byte, expected);
}

/* By its path, which the library is not told. */
static void load_standin(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/tests/standin/libcuda.so.1", getenv("BUILD"));
    CHECK(dlopen(path, RTLD_NOW), "%s", dlerror());
    driver_load();
}

static void is_noticed_but_not_initialized(void)
{
    struct gpu_place *place = NULL;
    OK(gpu_locate(&place, &place));
    CHECK(!place && !gpu_has_driver(), "a driver from nowhere");
    gpu_look();
    load_standin();
    CHECK(gpu_is_possible(), "the driver has gone unnoticed");
    OK(gpu_locate(&place, &place));
    CHECK(!place && gpu_has_driver(), "before cuInit");
    CHECK_EQUAL(calls("cuInit"), 0);
}

static void *copy_at_random(void *seed)
{
    uint64_t state = (uint64_t)number_from_environment("SEED") * 8 + (uintptr_t)seed;
    CUcontext own = seed ? gpu_contexts[(uintptr_t)seed] : NULL, current;
    CU(cuCtxSetCurrent, own);
    for (int round = 0; round < scaled(100); round++) {
        char host[2][BYTES], expected[BYTES];
        struct mirror mirrors[2];
        struct gpu_span spans[2];
        int64_t width = 1 + (int64_t)(random_next(&state) % 32), rows = (int64_t)(random_next(&state) % 16);
        for (int side = 0; side < 2; side++) {
            for (int i = 0; i < BYTES; i++)
                host[side][i] = (char)random_next(&state);
            enum memory_kind least = side && mirrors[0].kind < ON_DEVICE ? ON_DEVICE : ON_HOST;
            mirrors[side] = mirror_on(host[side], BYTES, least + random_next(&state) % (MEMORY_KINDS - least),
                                      (int)(random_next(&state) % 3));
            int64_t pitches[] = {width, width + 7, 64, -width, side ? width / 2 : 128};
            spans[side] = (struct gpu_span){place_of(mirrors[side]), displace(mirrors[side].address, BYTES / 2),
                                            pitches[random_next(&state) % COUNT_OF(pitches)]};
        }
        memcpy(expected, host[0], BYTES);
        for (int64_t row = 0; row < rows; row++)
            memcpy(expected + BYTES / 2 + row * spans[0].pitch, host[1] + BYTES / 2 + row * spans[1].pitch, width);

        struct gpu_batch batch = {0};
        bool finished = false;
        int64_t first = rows / 2;
        OK(gpu_start_rows(&batch, spans[0], spans[1], width, first));
        if (round % 3 == 0)
            OK(gpu_test(&batch, &finished));
        for (int side = 0; side < 2; side++)
            spans[side].address = displace(spans[side].address, first * spans[side].pitch);
        OK(gpu_start_rows(&batch, spans[0], spans[1], width, rows - first));
        for (finished = false; round % 2 && !finished;)
            OK(gpu_test(&batch, &finished));
        OK(gpu_wait(&batch));
        mirror_close(mirrors[0]);
        mirror_free(mirrors[1]);
        CHECK(memcmp(host[0], expected, BYTES) == 0, "round %d", round);
        CU(cuCtxGetCurrent, &current);
        CHECK(current == own, "the thread's context has changed");
    }
    return NULL;
}

static void threads_copy(void)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, copy_at_random, (void *)i), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK(!gpu_is_copying(), "a batch is left");
}

/* Rows that are longer than a piece of the pool, and more of them than fit into one. */
static void refused_rows_pass_through_the_host(void)
{
    enum { SIZE = 3 * GPU_PIECE_BYTES };
    static char from[SIZE], to[SIZE], expected[SIZE];
    for (int i = 0; i < SIZE; i++)
        from[i] = (char)(1 + i % 251);
    for (int64_t width = 1000; width < SIZE; width *= 600) {
        int64_t pitch = width + 3, rows = SIZE / pitch;
        memset(to, 0, SIZE);
        memset(expected, 0, SIZE);
        for (int64_t row = 0; row < rows; row++)
            memcpy(expected + row * pitch, from + row * width, width);
        struct mirror source = mirror_of(from, SIZE, ON_DEVICE), target = mirror_of(to, SIZE, ON_DEVICE);
        struct gpu_batch batch = {0};
        int64_t before = calls("copies");
        cuda.standin_fail("cuMemcpy2DAsync_v2", CUDA_ERROR_INVALID_VALUE, 0, 1);
        OK(gpu_start_rows(&batch, (struct gpu_span){place_of(target), target.address, pitch},
                          (struct gpu_span){place_of(source), source.address, width}, width, rows));
        OK(gpu_wait(&batch));
        mirror_close(target);
        mirror_free(source);
        CHECK(memcmp(to, expected, SIZE) == 0 && calls("copies") - before <= 8, "rows of %d", (int)width);
    }
}

/* cuMemcpy from pageable memory returns early, both before the library has first seen the buffer and after. */
static void synchronous_copies_are_awaited(void)
{
    for (char round = 0; round < 10; round++) {
        struct mirror mirror = mirror_on(&(char){0}, 1, ON_DEVICE, 0);
        for (char byte = 1; byte <= 2; byte++) {
            CU(cuCtxSetCurrent, mirror.context);
            CU(cuMemcpy, (CUdeviceptr)mirror.address, (CUdeviceptr)&byte, 1);
            CU(cuCtxSetCurrent, NULL);
            check_reads(place_of(mirror), mirror.address, byte);
        }
        mirror_free(mirror);
    }
}

static void check_nothing_is_held(void)
{
    gpu_stop();
    CHECK_EQUAL(calls("cuMemFreeHost"), calls("cuMemHostAlloc"));
    CHECK_EQUAL(calls("cuStreamDestroy_v2"), calls("cuStreamCreate"));
    CHECK_EQUAL(calls("cuEventDestroy_v2"), calls("cuEventCreate"));
    CHECK_EQUAL(calls("cuMemHostUnregister"), calls("cuMemHostRegister_v2"));
    CHECK_EQUAL(calls("cuIpcCloseMemHandle"), calls("cuIpcOpenMemHandle_v2"));
    CHECK_EQUAL(calls("cuDevicePrimaryCtxRelease_v2"), calls("cuDevicePrimaryCtxRetain"));
    CHECK_EQUAL(calls("cuCtxPopCurrent_v2"), calls("cuCtxPushCurrent_v2"));
}

static void pool_is_pinned_once(void)
{
    char byte = 5, *pieces[GPU_PIECES];
    struct mirror mirrors[] = {mirror_on(&byte, 1, ON_DEVICE, 0), mirror_on(&byte, 1, ON_DEVICE, 1)};
    int64_t pageable = calls("pageable copies");
    for (int i = 0; i < GPU_PIECES; i++) {
        struct gpu_place *place = place_of(mirrors[i % 2]);
        pieces[i] = gpu_take_piece(place);
        CHECK(pieces[i], "piece %d", i);
        memset(pieces[i], i, 1);
        OK(gpu_copy(NULL, pieces[i] + GPU_PIECE_BYTES - 1, place, mirrors[i % 2].address, 1));
    }
    CHECK(!gpu_take_piece(place_of(mirrors[0])), "the pool has no bound");
    for (int i = 0; i < GPU_PIECES; i++) {
        CHECK(pieces[i][0] == i && pieces[i][GPU_PIECE_BYTES - 1] == byte, "piece %d", i);
        gpu_return_piece(pieces[i]);
    }
    gpu_return_piece(gpu_take_piece(place_of(mirrors[1])));
    CHECK_EQUAL(calls("cuMemHostRegister_v2"), 1);
    CHECK_EQUAL(calls("pageable copies"), pageable);
    mirror_free(mirrors[0]);
    mirror_free(mirrors[1]);
}

/* The other process answers a slot with a ticket for a new allocation in it, which holds the count of its answers. */
static void serve_tickets(int socket)
{
    load_standin();
    static struct mirror slots[SLOTS];
    char host[BYTES];
    for (char slot, answers = 1; read(socket, &slot, 1) == 1; answers++) {
        struct mirror *mirror = &slots[(int)slot];
        mirror_free(*mirror);
        memset(host, 0, BYTES);
        host[100] = answers;
        *mirror = mirror_on(host, BYTES, ON_DEVICE, 0);
        struct gpu_ticket ticket;
        CHECK(gpu_export(place_of(*mirror), displace(mirror->address, 100), BYTES - 100, &ticket), "no ticket");
        CHECK(!gpu_import(place_of(*mirror), &ticket), "a process has opened its own ticket");
        CHECK_EQUAL(write(socket, &ticket, sizeof ticket), sizeof ticket);
    }
    _exit(0);
}

static struct gpu_ticket ticket_for(int socket, char slot)
{
    struct gpu_ticket ticket;
    CHECK_EQUAL(write(socket, &slot, 1), 1);
    CHECK_EQUAL(read(socket, &ticket, sizeof ticket), sizeof ticket);
    return ticket;
}

static void *import_holding(struct gpu_place *place, struct gpu_ticket ticket, char expected)
{
    void *address = gpu_import(place, &ticket);
    CHECK(address, "cannot import the allocation that holds %d", expected);
    check_reads(place, address, expected);
    return address;
}

static int64_t open_imports(void)
{
    return calls("cuIpcOpenMemHandle_v2") - calls("cuIpcCloseMemHandle");
}

static void imports_are_cached(int socket)
{
    char byte = 0, answers = 0;
    struct gpu_ticket ticket;
    for (enum memory_kind kind = ON_MANAGED; kind < MEMORY_KINDS; kind++) {
        struct mirror mirror = mirror_of(&byte, 1, kind);
        CHECK(!gpu_export(place_of(mirror), mirror.address, 1, &ticket), "kind %d has a ticket", kind);
        mirror_free(mirror);
    }
    struct mirror here = mirror_on(&byte, 1, ON_DEVICE, 0), rival = mirror_on(&byte, 1, ON_DEVICE, 2);
    struct gpu_place *place = place_of(here);
    CHECK(!gpu_export(place, here.address, 1 << 30, &ticket), "a ticket for more than the allocation");

    uint64_t base = 0;
    for (int i = 1; i <= 3; i++, base = ticket.base) {
        ticket = ticket_for(socket, 0);
        CHECK(!base || ticket.base == base, "the stand-in has not reused the address");
        gpu_release(import_holding(place, ticket, ++answers));
        gpu_release(import_holding(place, ticket, answers));
        CHECK_EQUAL(calls("cuIpcOpenMemHandle_v2"), i);
        CHECK_EQUAL(open_imports(), 1);
    }

    void *held[CACHED] = {import_holding(place, ticket, answers)};
    CHECK(!gpu_import(place_of(rival), &ticket), "open in two contexts of a device");
    for (int slot = 1; slot < CACHED; slot++)
        held[slot] = import_holding(place, ticket_for(socket, (char)slot), ++answers);
    ticket = ticket_for(socket, CACHED);
    CHECK(!gpu_import(place, &ticket), "the cache has no bound");
    for (int slot = 0; slot < CACHED; slot++)
        gpu_release(held[slot]);
    gpu_release(import_holding(place, ticket, ++answers));
    CHECK_EQUAL(open_imports(), CACHED);

    held[0] = import_holding(place_of(rival), ticket, answers);
    clock_shift += 2 * (int64_t)GPU_IDLE_MS * MILLISECOND;
    CHECK(gpu_close_idle() && open_imports() == 1, "closed while in use");
    gpu_release(held[0]);
    clock_shift += 2 * (int64_t)GPU_IDLE_MS * MILLISECOND;
    CHECK(!gpu_close_idle() && open_imports() == 0, "open while idle");
    gpu_release(import_holding(place, ticket, answers));
    mirror_free(here);
    mirror_free(rival);
}

static int use_every_call(struct mirror mirror, char *piece)
{
    struct gpu_place *place;
    struct gpu_batch batch = {0};
    int error = gpu_locate(mirror.address, &place);
    error = error ? error : gpu_copy(NULL, piece, place, mirror.address, 1);
    error = error ? error : gpu_start(&batch, NULL, piece, place, mirror.address, 1);
    error = error ? error
                  : gpu_start_rows(&batch, (struct gpu_span){NULL, piece, 1},
                                   (struct gpu_span){place, mirror.address, 2}, 1, 2);
    for (bool finished = false; !error && !finished;)
        error = gpu_test(&batch, &finished);
    return error;
}

/* Each function fails at each of its calls in turn. */
static void errors_name_the_call(void)
{
    static const char *const functions[] = {"cuPointerGetAttributes",
                                            "cuDevicePrimaryCtxRetain",
                                            "cuCtxGetId",
                                            "cuCtxPushCurrent_v2",
                                            "cuStreamCreate",
                                            "cuMemcpyAsync",
                                            "cuMemcpy2DAsync_v2",
                                            "cuStreamSynchronize",
                                            "cuEventCreate",
                                            "cuEventRecord",
                                            "cuEventQuery"};
    char host[4] = {0};
    struct mirror mirror = mirror_of(host, sizeof host, ON_POOL), pinned = mirror_of(host, sizeof host, ON_PINNED);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        for (int skip = 0; skip < 5; skip++) {
            gpu_stop();
            cuda.standin_fail(functions[i], CUDA_ERROR_UNKNOWN, skip, 1);
            int error = use_every_call(mirror, pinned.address);
            cuda.standin_fail(functions[i], CUDA_ERROR_UNKNOWN, 0, 0);
            CHECK(error || skip, "%s has failed in silence", functions[i]);
            char *name = strndup(functions[i], strcspn(functions[i], "_"));
            CHECK(!error || (strstr(error_explanation(), name) && strstr(error_explanation(), "CUDA_ERROR_UNKNOWN")),
                  "%s: %s", name, error_explanation());
            free(name);
            CHECK(!gpu_is_copying() && !calls("copies in flight"), "a copy has outlived %s", functions[i]);
            OK(use_every_call(mirror, pinned.address));
        }
    }

    cuda.standin_fail("cuMemHostRegister_v2", CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
    char *piece = gpu_take_piece(place_of(mirror));
    OK(use_every_call(mirror, piece));
    gpu_return_piece(piece);
    mirror_free(mirror);
    mirror_free(pinned);
    gpu_stop();
}

/* Leaves a stream, an event and the pool's pinning in the context. */
static void use_context(struct mirror mirror)
{
    char *piece = gpu_take_piece(place_of(mirror));
    int64_t pageable = calls("pageable copies");
    OK(use_every_call(mirror, piece));
    CHECK_EQUAL(calls("pageable copies"), pageable);
    CHECK_EQUAL(piece[0], *(char *)mirror.host);
    gpu_return_piece(piece);
}

static void captures_are_not_spoiled(void)
{
    char host[4] = {3};
    struct mirror mirror = mirror_of(host, sizeof host, ON_DEVICE);
    cuda.standin_capture(true);
    use_context(mirror);
    gpu_stop();
    cuda.standin_capture(false);
    int mode = 0;
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    CHECK_EQUAL(mode, 0);
    mirror_free(mirror);
}

static void contexts_may_be_reset(void)
{
    char host[4] = {1};
    use_context(mirror_on(host, sizeof host, ON_DEVICE, 1));
    CU(cuDevicePrimaryCtxReset_v2, 1);
    CU(cuDevicePrimaryCtxRetain, &gpu_contexts[1], 1);
    host[0]++;
    use_context(mirror_on(host, sizeof host, ON_DEVICE, 1));

    host[0]++;
    struct mirror lasting = mirror_on(host, sizeof host, ON_VMM, 1);
    use_context(lasting);
    CU(cuDevicePrimaryCtxReset_v2, 1);
    use_context(lasting);
    CU(cuDevicePrimaryCtxReset_v2, 1);
    CU(cuDevicePrimaryCtxRetain, &gpu_contexts[1], 1);
    gpu_stop();
}

static void contexts_may_go(void)
{
    contexts_may_be_reset();
    cuda.standin_fail("cuCtxGetId", -1, 0, -1); /* as the library sees a driver that lacks it */
    contexts_may_be_reset();
    cuda.standin_fail("cuCtxGetId", 0, 0, 0);
    cuda.standin_fail("cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY, 0, -1);
    contexts_may_be_reset();
    cuda.standin_fail("cuMemHostAlloc", 0, 0, 0);

    char host[4] = {1};
    struct mirror mirror = mirror_on(host, sizeof host, ON_DEVICE, 2);
    struct gpu_batch batch = {0};
    use_context(mirror);
    OK(gpu_start(&batch, NULL, host, place_of(mirror), mirror.address, 1));
    CU(cuCtxDestroy_v2, gpu_contexts[2]);
    CHECK(gpu_wait(&batch) && strstr(error_explanation(), "was reset"), "%s", error_explanation());
    CU(cuCtxCreate_v2, &gpu_contexts[2], 0, 0);
    use_context(mirror_on(host, sizeof host, ON_DEVICE, 2));
    CU(cuCtxDestroy_v2, gpu_contexts[2]);
    int64_t destroyed = calls("cuStreamDestroy_v2") + calls("cuEventDestroy_v2") + calls("cuMemHostUnregister");
    gpu_stop();
    CHECK_EQUAL(calls("cuStreamDestroy_v2") + calls("cuEventDestroy_v2") + calls("cuMemHostUnregister"), destroyed);
}

static void check_exits_well(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child has ended with %#x", status);
}

static void driver_may_go(void)
{
    char host[4] = {9};
    struct mirror mirror = mirror_of(host, sizeof host, ON_DEVICE);
    use_context(mirror);
    pid_t child = fork();
    if (child == 0) {
        int64_t before = calls("calls");
        gpu_stop();
        _exit(calls("calls") != before);
    }
    check_exits_well(child);
    use_context(mirror);

#define DEINITIALIZE(name, ...) cuda.standin_fail(#name, CUDA_ERROR_DEINITIALIZED, 0, -1);
    CUDA_FUNCTIONS(DEINITIALIZE)
    struct gpu_place *place;
    OK(gpu_locate(host, &place));
    CHECK(!place, "host memory has a place");
    gpu_stop();
}

int main(void)
{
#ifdef WITHOUT_GPUS
    if (!gpu_is_possible())
        return 77;
#endif
    int sockets[2];
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    unsetenv("CUDA_VISIBLE_DEVICES");
    pid_t exporter = fork();
    close(sockets[exporter ? 1 : 0]);
    if (exporter == 0)
        serve_tickets(sockets[1]);

    is_noticed_but_not_initialized();
    driver_start();
    threads_copy();
    refused_rows_pass_through_the_host();
    pool_is_pinned_once();
    synchronous_copies_are_awaited();
    captures_are_not_spoiled();
    imports_are_cached(sockets[0]);
    check_nothing_is_held();
    close(sockets[0]);
    check_exits_well(exporter);
    errors_name_the_call();
    contexts_may_go();
    driver_may_go();
    return 0;
}
