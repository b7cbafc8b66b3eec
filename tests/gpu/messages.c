/* What is particular to messages in GPU memory: the copies that they take, many at once, slow copies, and the driver's
 * errors. The counts, delays and errors need the stand-in.
 * ranks: 2
 * variant: TUTTI_SPIN_TIME=0
 * variant: TUTTI_CHECK=1
 */
#include "gpu/patterns.h"

#include <sys/resource.h>

enum { EAGER = 65536, PIECE = 512 << 10, POOL_PIECES = 32, LONG = 3 * PIECE + 100, ILLEGAL_ADDRESS = 700 };

static int other;
static bool shares_memory;

static int pieces_of(int bytes)
{
    return (bytes + PIECE - 1) / PIECE;
}

/* From rank 0 to rank 1. */
static int transfer(struct mirror buffer, int bytes)
{
    return world_rank == 0 ? MPI_Send(buffer.address, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                           : MPI_Recv(buffer.address, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static struct mirror own_end(int bytes, enum memory_kind from, enum memory_kind to)
{
    return world_rank == 0 ? make((size_t)bytes, from, 5) : make((size_t)bytes, to, 0);
}

static void test_copies(int bytes, enum memory_kind from, enum memory_kind to)
{
    struct mirror buffer = own_end(bytes, from, to);
    long copies = count_of("copies"), pageable = count_of("pageable copies"),
         opened = count_of("cuIpcOpenMemHandle_v2");
    double start = MPI_Wtime();
    for (int is_unexpected = 0; is_unexpected < 2; is_unexpected++) {
        if (world_rank == 1 && is_unexpected)
            MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_ERROR(transfer(buffer, bytes), MPI_SUCCESS);
        CHECK_COUNT("copies in flight", 0, 0);
    }
    bool is_put = shares_memory && bytes > EAGER && from != ON_HOST && to == ON_DEVICE;
    CHECK_COUNT("copies", copies, 2 * (is_put ? world_rank == 0 : buffer.kind == ON_HOST ? 0 : pieces_of(bytes)));
    CHECK_COUNT("pageable copies", pageable, 0);
    /* An allocation is closed after an idle second, which a busy host can put between the two messages. */
    opened += is_put && MPI_Wtime() - start > 0.9 && count_of("cuIpcOpenMemHandle_v2") == opened + 2;
    CHECK_COUNT("cuIpcOpenMemHandle_v2", opened, is_put && world_rank == 0);
    verify(buffer, (size_t)bytes, 5);
}

static void test_staging_without(const char *call)
{
    struct mirror buffer = own_end(LONG, ON_DEVICE, ON_DEVICE);
    long copies = count_of("copies");
    cuda.standin_fail(call, ILLEGAL_ADDRESS, 0, 1);
    CHECK_ERROR(transfer(buffer, LONG), MPI_SUCCESS);
    cuda.standin_fail(call, 0, 0, 0);
    CHECK_COUNT("copies", copies, pieces_of(LONG));
    verify(buffer, LONG, 5);
}

static void test_to_self(void)
{
    struct mirror out = make(LONG, ON_POOL, 3), in = make(LONG, ON_VMM, 0);
    long copies = count_of("copies");
    CHECK_ERROR(MPI_Sendrecv(out.address, LONG, MPI_BYTE, 0, 0, in.address, LONG, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                             MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    CHECK_COUNT("copies", copies, 1);
    discard(out);
    verify(in, LONG, 3);
}

static void test_truncation(int bytes, int room, enum memory_kind to)
{
    struct mirror buffer = own_end(bytes, ON_DEVICE, to);
    CHECK_ERROR(transfer(buffer, world_rank ? room : bytes), world_rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    verify(buffer, (size_t)(world_rank ? room : bytes), 5);
}

static void test_cancel(void)
{
    struct mirror buffer = make(LONG, ON_DEVICE, 0);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    long copies = count_of("copies");
    MPI_Isend(buffer.address, LONG, MPI_BYTE, other, 7, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(buffer.address, LONG, MPI_BYTE, other, 8, MPI_COMM_WORLD, &requests[1]);
    for (int i = 0; i < 2; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(2, requests, statuses);
    for (int i = 0, is_cancelled; i < 2; i++)
        CHECK(!MPI_Test_cancelled(&statuses[i], &is_cancelled) && is_cancelled, "request %d", i);
    CHECK_COUNT("copies", copies, 0);
    discard(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_attached_buffer(void)
{
    struct mirror room = make(LONG + MPI_BSEND_OVERHEAD, ON_DEVICE, 0), out = make(LONG, ON_DEVICE, 9),
                  in = make(LONG, ON_DEVICE, 0);
    MPI_Buffer_attach(room.address, (int)room.bytes);
    CHECK_ERROR(MPI_Bsend(out.address, LONG, MPI_BYTE, other, 0, MPI_COMM_WORLD), MPI_SUCCESS);
    discard(out);
    MPI_Recv(in.address, LONG, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    void *detached;
    int size;
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == room.address && size == (int)room.bytes, "got %d bytes at %p", size, detached);
    discard(room);
    verify(in, LONG, 9);
}

/* More are pending than the pool has pieces, and they are received in the opposite order. */
static void test_many(void)
{
    enum { MESSAGES = 2 * POOL_PIECES, BYTES = EAGER + 1000 };
    struct mirror out = make((size_t)MESSAGES * BYTES, ON_MANAGED, 11), in = make(out.bytes, ON_MANAGED, 0);
    MPI_Request requests[2 * MESSAGES];
    long copies = count_of("copies"), pageable = count_of("pageable copies");
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend((char *)out.address + (size_t)i * BYTES, BYTES, MPI_BYTE, other, i, MPI_COMM_WORLD, &requests[i]);
    for (int i = MESSAGES; i--;)
        MPI_Irecv((char *)in.address + (size_t)i * BYTES, BYTES, MPI_BYTE, other, i, MPI_COMM_WORLD,
                  &requests[MESSAGES + i]);
    CHECK_ERROR(MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK_COUNT("copies", copies, 2 * MESSAGES);
    CHECK_COUNT("pageable copies", pageable, 0);
    discard(out);
    verify(in, in.bytes, 11);
}

static void check_names(int error, const char *call)
{
    char text[MPI_MAX_ERROR_STRING];
    CHECK_ERROR(error, MPI_ERR_OTHER);
    MPI_Error_string(error, text, &(int){0});
    CHECK(strstr(text, call), "says: %s", text);
}

/* A receive fails with its send, but not the other way round. The next message is none the worse. */
static void test_error(int bytes, enum memory_kind to, int culprit, const char *call, int skip)
{
    struct mirror buffer = own_end(bytes, ON_DEVICE, to);
    if (world_rank == culprit)
        cuda.standin_fail(call, ILLEGAL_ADDRESS, skip, 1);
    int error = transfer(buffer, bytes);
    if (world_rank >= culprit)
        check_names(error, call);
    else
        CHECK_ERROR(error, MPI_SUCCESS);
    CHECK_COUNT("copies in flight", 0, 0);
    CHECK_ERROR(transfer(buffer, bytes), MPI_SUCCESS);
    verify(buffer, (size_t)bytes, 5);
}

/* These two copy the whole message before they send. */
static void test_error_in_packing(bool is_buffered)
{
    struct mirror buffer = make(LONG, ON_DEVICE, 0);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (world_rank == 0)
        cuda.standin_fail("cuMemcpyAsync", ILLEGAL_ADDRESS, 0, 1);
    check_names(world_rank    ? transfer(buffer, LONG)
                : is_buffered ? MPI_Bsend(buffer.address, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                              : MPI_Sendrecv_replace(buffer.address, LONG, MPI_BYTE, 1, 0, MPI_PROC_NULL, 0,
                                                     MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                "cuMemcpyAsync");
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    discard(buffer);
}

/* Whichever copies fail among messages in both directions, all end, and one that succeeds has its bytes. */
static void test_errors_among_many(const char *call)
{
    enum { MESSAGES = 8 };
    struct mirror out[MESSAGES], in[MESSAGES];
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = (size_t[]){8, EAGER, EAGER + 1, PIECE + 1}[i % 4];
        out[i] = make(bytes, ON_DEVICE, i + 1);
        in[i] = make(bytes, random_below(MEMORY_KINDS), 0);
    }
    cuda.standin_fail(call, ILLEGAL_ADDRESS, random_below(MESSAGES), (int[]){1, 3, -1}[random_below(3)]);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(out[i].address, (int)out[i].bytes, MPI_BYTE, other, i, MPI_COMM_WORLD, &sends[i]);
    for (int i = MESSAGES; i--;)
        MPI_Irecv(in[i].address, (int)in[i].bytes, MPI_BYTE, other, i, MPI_COMM_WORLD, &receives[i]);
    int errors[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        errors[i] = MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
    }
    cuda.standin_fail(call, 0, 0, 0);
    CHECK_COUNT("copies in flight", 0, 0);
    for (int i = 0; i < MESSAGES; i++) {
        discard(out[i]);
        if (errors[i]) {
            check_names(errors[i], call);
            discard(in[i]);
        } else {
            verify(in[i], in[i].bytes, i + 1);
        }
    }
}

static void test_waits_that_keep_failing(void)
{
    struct mirror buffer = make(8, ON_DEVICE, 5);
    cuda.standin_fail("cuStreamSynchronize", ILLEGAL_ADDRESS, 0, -1);
    check_names(MPI_Pack(buffer.address, 8, MPI_BYTE, buffer.host, 8, &(int){0}, MPI_COMM_WORLD),
                "cuStreamSynchronize");
    cuda.standin_fail("cuStreamSynchronize", 0, 0, 0);
    CHECK_COUNT("copies in flight", 0, 0);
    discard(buffer);
}

static void test_errors(void)
{
    static const char *const calls[] = {"cuMemcpyAsync", "cuEventRecord", "cuEventQuery", "cuStreamSynchronize"};
    for (int round = 0; round < scaled(2 * LENGTH(calls)); round++)
        test_errors_among_many(calls[round % LENGTH(calls)]);
    test_waits_that_keep_failing();
    for (int culprit = 0; culprit < 2; culprit++) {
        test_error(8, ON_DEVICE, culprit, "cuMemcpyAsync", 0);
        /* In checking mode no message is eager, so no copy blocks. */
        test_error(EAGER, ON_DEVICE, culprit, getenv("TUTTI_CHECK") ? "cuEventQuery" : "cuStreamSynchronize", 0);
        test_error(LONG, ON_MANAGED, culprit, "cuEventQuery", 1);
        test_error(LONG, ON_MANAGED, culprit, "cuMemcpyAsync", 3);
    }
    test_error(LONG, ON_HOST, 0, "cuMemcpyAsync", 1);
    test_error(LONG, ON_DEVICE, 0, "cuMemcpyAsync", 0);
    test_error(LONG, ON_DEVICE, 0, "cuEventQuery", 0);
    test_error_in_packing(true);
    test_error_in_packing(false);
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* It outlasts the time after which sleeping ranks are taken for deadlocked. A rank that gets no CPU need not sleep. */
static void test_slow_copy(int slow_rank)
{
    struct mirror buffer = own_end(EAGER + 1, ON_DEVICE, slow_rank ? ON_MANAGED : ON_DEVICE);
    long before = sleeps();
    double used = cpu_seconds();
    cuda.standin_delay(world_rank == slow_rank ? 800000 : 0);
    CHECK_ERROR(transfer(buffer, EAGER + 1), MPI_SUCCESS);
    cuda.standin_delay(0);
    CHECK(world_rank != slow_rank || sleeps() > before || cpu_seconds() - used < 0.05, "it has spun throughout");
    verify(buffer, EAGER + 1, 5);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* One rank stays outside MPI until the other's blocking call has returned, which removes a file. */
static void test_service_thread(int absent, enum memory_kind to)
{
    struct mirror buffer = own_end(LONG, ON_DEVICE, to);
    if (world_rank == absent) {
        MPI_Request request;
        CHECK(!fclose(fopen("absent", "w")), "no file");
        if (world_rank == 0)
            MPI_Isend(buffer.address, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(buffer.address, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        while (access("absent", F_OK) == 0)
            sleep_microseconds(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        transfer(buffer, LONG);
        CHECK(!unlink("absent"), "no file");
    }
    verify(buffer, LONG, 5);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The receive is freed before it is matched, and its copies are slow. */
static void finish_with_freed_receive(void)
{
    struct mirror buffer = own_end(LONG, ON_DEVICE, ON_MANAGED);
    if (world_rank == 1) {
        MPI_Request request;
        MPI_Irecv(buffer.address, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        if (is_standin())
            cuda.standin_delay(20000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        transfer(buffer, LONG);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!test_finish(), "MPI_Finalize has failed");
    CHECK_COUNT("copies in flight", 0, 0);
    verify(buffer, LONG, 5);
}

int main(void)
{
    test_start();
    return_errors();
    other = 1 - world_rank;
    const char *transports = getenv("TUTTI_TRANSPORTS");
    shares_memory = is_on_one_host() && (!transports || strstr(transports, "shm"));
    static const int sizes[] = {1, 20000, EAGER, EAGER + 1, LONG};
    static const enum memory_kind kinds[][2] = {
        {ON_DEVICE, ON_DEVICE}, {ON_DEVICE, ON_HOST}, {ON_HOST, ON_DEVICE}, {ON_VMM, ON_MANAGED}};
    for (int size = 0; size < LENGTH(sizes); size++)
        for (int pair = 0; pair < LENGTH(kinds); pair++)
            test_copies(sizes[size], kinds[pair][0], kinds[pair][1]);
    test_to_self();
    test_truncation(EAGER, 20000, ON_DEVICE);
    test_truncation(LONG, PIECE + 1, ON_DEVICE);
    test_truncation(LONG, PIECE + 1, ON_POOL);
    test_cancel();
    test_attached_buffer();
    test_many();
    for (int absent = 0; absent < 2; absent++)
        test_service_thread(absent, ON_MANAGED);
    test_service_thread(0, ON_DEVICE);
    if (is_standin()) {
        test_staging_without("cuIpcGetMemHandle");
        test_staging_without("cuIpcOpenMemHandle_v2");
        test_errors();
        test_slow_copy(0);
        test_slow_copy(1);
    }
    finish_with_freed_receive();
    return 0;
}
