/* Nonblocking and split accesses go on after their calls, gather, keep their order, and report their failures.
 * ranks: 1 2 3
 * marks: threads 64-bit
 */
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Of ints: too many to be moved within a split collective's call, and within any other. */
enum { COUNT = 1 << 19, LONG_COUNT = 1 << 17 };
enum way { POINTER, AT, SHARED, ALL, AT_ALL, SPLIT, ORDERED, WAYS };

static int values[COUNT];
static pthread_t main_thread;
static atomic_bool is_disk_stalled;
static atomic_int system_writes;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t at)
{
    while (is_disk_stalled) {
        CHECK(!pthread_equal(pthread_self(), main_thread), "the call itself writes");
        sleep_microseconds(100);
    }
    system_writes++;
    return syscall(SYS_pwrite64, descriptor, bytes, count, at);
}

static MPI_File open_empty(MPI_Comm comm, const char *path)
{
    MPI_File file;
    MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    return file;
}

static MPI_File open_own(void)
{
    char path[32];
    (void)snprintf(path, sizeof path, "own-%d", world_rank);
    return open_empty(MPI_COMM_SELF, path);
}

/* The ranks' values then count upwards through the file. */
static void interleave(MPI_File file)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, world_size * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, world_rank * (MPI_Offset)sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    for (int i = 0; i < COUNT; i++)
        values[i] = i * world_size + world_rank;
}

static off_t size_of(const char *path)
{
    struct stat facts;
    CHECK_EQUAL(stat(path, &facts), 0);
    return facts.st_size;
}

static void start_writing(enum way way, MPI_File file, MPI_Request *request)
{
    MPI_Datatype all;
    MPI_Type_contiguous(COUNT, MPI_INT, &all);
    MPI_Type_commit(&all);
    if (way == AT || way == AT_ALL)
        (way == AT ? MPI_File_iwrite_at : MPI_File_iwrite_at_all)(file, (MPI_Offset)world_rank * COUNT, values, 1, all,
                                                                  request);
    else if (way == SPLIT || way == ORDERED)
        (way == SPLIT ? MPI_File_write_all_begin : MPI_File_write_ordered_begin)(file, values, 1, all);
    else
        (way == ALL      ? MPI_File_iwrite_all
         : way == SHARED ? MPI_File_iwrite_shared
                         : MPI_File_iwrite)(file, values, 1, all, request);
    MPI_Type_free(&all);
}

/* The call returns while the disk is stalled, and the file then grows without any further call. */
static void goes_on_alone(enum way way)
{
    static int back[COUNT];
    MPI_File file = open_empty(MPI_COMM_WORLD, "overlap");
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Offset position, start = way == POINTER || way == AT || way == AT_ALL ? (MPI_Offset)world_rank * COUNT : 0;
    MPI_Status status;
    int is_over, count;
    for (int i = 0; i < COUNT; i++)
        values[i] = i + (int)way;
    if (way == ALL || way == SPLIT)
        interleave(file);
    MPI_File_seek(file, start, MPI_SEEK_SET);
    system_writes = 0;
    is_disk_stalled = true;
    start_writing(way, file, &request);
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position - start, way == POINTER || way == ALL || way == SPLIT ? COUNT : 0);
    MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    CHECK_EQUAL(is_over, way >= SPLIT);
    is_disk_stalled = false;
    while (size_of("overlap") < (off_t)sizeof values * world_size)
        sleep_microseconds(200);
    if (way >= SPLIT)
        (way == SPLIT ? MPI_File_write_all_end : MPI_File_write_ordered_end)(file, values, &status);
    else
        MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, COUNT);
    CHECK(system_writes < 10, "way %d made %d writes", way, system_writes);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_iread_at_all(file, start, back, COUNT, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(memcmp(back, values, sizeof back) == 0, "way %d wrote other values", way);
    MPI_File_close(&file);
}

/* A rank starts only once the one before has, and has finished an independent write that it started later. Odd ranks
 * take the files in the other order, and the last rank has too little to leave to a worker. */
static void collectives_wait_for_nobody(void)
{
    enum { FILES = 6, PART = 4000 };
    static int back[PART];
    MPI_File files[FILES];
    MPI_Request requests[2 * FILES], alone;
    int count = world_rank == world_size - 1 ? 2 : PART;
    for (int i = 0; i < FILES; i++)
        interleave(files[i] = open_empty(MPI_COMM_WORLD, (char[]){'f', (char)('0' + i), '\0'}));
    MPI_Recv(NULL, 0, MPI_INT, world_rank ? world_rank - 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * FILES; i++)
        MPI_File_iwrite_all(files[world_rank % 2 ? FILES - 1 - i % FILES : i % FILES], values + i / FILES * count,
                            count, MPI_INT, &requests[i]);
    MPI_File_iwrite_at(files[0], 2 * (MPI_Offset)PART, values, 1000, MPI_INT, &alone);
    MPI_Wait(&alone, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_INT, world_rank < world_size - 1 ? world_rank + 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Waitall(2 * FILES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < FILES; i++) {
        MPI_File_read_at(files[i], count / 2, back, count, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(memcmp(back, values + count / 2, count * sizeof(int)) == 0, "file %d has other values", i);
        MPI_File_close(&files[i]);
    }
}

/* Each collective that the others have yet to start takes memory, so even short ones must stop completing. */
static void lead_is_bounded(void)
{
    MPI_File file = open_empty(MPI_COMM_WORLD, "lead");
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int calls = 0, is_over = true, count;
    interleave(file);
    for (; world_rank == 0 && is_over; calls++) {
        CHECK(calls < 1000, "rank 0 runs ahead without end");
        MPI_File_iwrite_all(file, values, 2, MPI_INT, &request);
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    }
    MPI_Bcast(&calls, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < calls; i++) {
        if (world_rank)
            MPI_File_iwrite_all(file, values, i < calls - 1 ? 2 : COUNT, MPI_INT, &request);
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK_EQUAL(count, world_rank ? i < calls - 1 ? 2 : COUNT : i ? 0 : 2);
    }
    MPI_File_close(&file);
}

/* Long and short accesses that are never awaited in between act as if each had been. */
static void random_order(void)
{
    enum { STEPS = 24, ROOM = 3 * LONG_COUNT };
    static int oracle[ROOM], buffers[STEPS][LONG_COUNT], expected[STEPS][LONG_COUNT];
    MPI_Request requests[STEPS];
    MPI_File file = open_own();
    MPI_Offset size;
    int counts[STEPS], end = 0;
    memset(oracle, 0, sizeof oracle);
    memset(buffers, 0, sizeof buffers); /* A read of a hole may find the end of the file there. */
    MPI_File_set_atomicity(file, random_below(2));
    for (int step = 0; step < STEPS; step++) {
        int count = counts[step] = random_below(2) ? LONG_COUNT : 1 + random_below(1000),
            at = random_below(ROOM - count);
        int *buffer = buffers[step], writes = at + count > end || random_below(2);
        for (int i = 0; writes && i < count; i++)
            buffer[i] = oracle[at + i] = step * LONG_COUNT + i;
        memcpy(expected[step], oracle + at, count * sizeof(int));
        end = at + count > end ? at + count : end;
        requests[step] = MPI_REQUEST_NULL;
        if (random_below(4) == 0)
            writes ? MPI_File_write_at(file, at, buffer, count, MPI_INT, MPI_STATUS_IGNORE)
                   : MPI_File_read_at(file, at, buffer, count, MPI_INT, MPI_STATUS_IGNORE);
        else
            writes ? MPI_File_iwrite_at(file, at, buffer, count, MPI_INT, &requests[step])
                   : MPI_File_iread_at(file, at, buffer, count, MPI_INT, &requests[step]);
        if (requests[step] != MPI_REQUEST_NULL && random_below(4) == 0)
            MPI_Request_free(&requests[step]);
        if (random_below(8) == 0) {
            MPI_File_get_size(file, &size);
            CHECK_EQUAL(size, end * sizeof(int));
        }
    }
    if (random_below(2))
        MPI_File_set_view(file, 1, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_close(&file);
    for (int step = 0; step < STEPS; step++)
        CHECK(memcmp(buffers[step], expected[step], counts[step] * sizeof(int)) == 0, "step %d read other values",
              step);
    MPI_Waitall(STEPS, requests, MPI_STATUSES_IGNORE);
}

static void check_disk_is_full(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    CHECK_ERROR(code, MPI_ERR_NO_SPACE);
    MPI_Error_string(code, text, &(int){0});
    CHECK(strstr(text, "/dev/full") && strstr(text, "No space"), "the explanation is \"%s\"", text);
}

static void failures(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    interleave(file);
    CHECK_ERROR(MPI_File_iwrite(file, values, COUNT, MPI_INT, &request), MPI_SUCCESS);
    check_disk_is_full(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_File_write_all_begin(file, values, world_rank ? 0 : COUNT, MPI_INT), MPI_SUCCESS);
    check_disk_is_full(MPI_File_write_all_end(file, values, MPI_STATUS_IGNORE));
    /* A rank whose arguments are refused does not hold up the others. */
    if (world_rank == 1) {
        CHECK_ERROR(MPI_File_iwrite_at_all(file, -1, values, COUNT, MPI_INT, &request), MPI_ERR_ARG);
    } else {
        CHECK_ERROR(MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request), MPI_SUCCESS);
        check_disk_is_full(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK_ERROR(MPI_File_sync(file), MPI_SUCCESS);
    for (int turn = 0; turn < 3; turn++) {
        is_disk_stalled = turn != 1;
        MPI_File_iwrite(file, values, COUNT, MPI_INT, &request);
        if (!is_disk_stalled) /* This waits, so the write fails before its request is freed. */
            MPI_File_get_size(file, &(MPI_Offset){0});
        MPI_Request_free(&request);
        is_disk_stalled = false;
        check_disk_is_full(turn == 2 ? MPI_File_close(&file) : MPI_File_sync(file));
    }
    CHECK_ERROR(MPI_File_close(&file), MPI_SUCCESS);
}

static int converted;

static int convert(void *user, MPI_Datatype type, int count, void *file, MPI_Offset first, void *state)
{
    CHECK(pthread_equal(pthread_self(), main_thread), "a function of the program's runs in another thread");
    memcpy(file, (int *)user + first, count * sizeof(int));
    converted += count;
    return type == MPI_INT && !state ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = sizeof(int);
    return type == MPI_INT && !state ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static void own_representation(void)
{
    MPI_File file = open_own();
    MPI_Request request;
    MPI_Register_datarep("copied", MPI_CONVERSION_FN_NULL, convert, extent_in_file, NULL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "copied", MPI_INFO_NULL);
    MPI_File_iwrite(file, values, COUNT, MPI_INT, &request);
    MPI_File_write_all_begin(file, values, COUNT, MPI_INT);
    CHECK_EQUAL(converted, 2 * COUNT);
    MPI_File_write_all_end(file, values, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Request request;
    main_thread = pthread_self();
    test_start();
    for (enum way way = 0; way < WAYS; way++)
        goes_on_alone(way);
    collectives_wait_for_nobody();
    if (world_size > 1)
        lead_is_bounded();
    for (int round = 0; round < scaled(3); round++)
        random_order();
    failures();
    own_representation();

    /* MPI_Finalize finishes what was never awaited. */
    MPI_File file = open_empty(MPI_COMM_WORLD, "left");
    interleave(file);
    MPI_File_iwrite_all(file, values, COUNT, MPI_INT, &request);
    int status = test_finish();
    CHECK_EQUAL(size_of("left"), sizeof values * world_size);
    return status;
}
