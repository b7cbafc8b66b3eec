/* Threads that share a file: atomic mode, on one handle and on two, and both file pointers.
 * ranks: 1 3
 * marks: threads
 */
#include "check.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 3, PIECES = 300, RECORDS = 100 };

static MPI_File files[2];
static int handles;

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static MPI_File open_empty(MPI_Comm comm, const char *path, MPI_Datatype filetype)
{
    MPI_File file;
    MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, 0);
    MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL);
    return file;
}

/* The last thread stays away from the record. Its unlocking must not end the others' locks. */
static void *rewrite_record(void *argument)
{
    int thread = (int)(intptr_t)argument, record[PIECES], is_away = thread == THREADS - 1;
    MPI_File file = files[thread % handles];
    for (int round = 0; round < scaled(is_away ? 600 : 60); round++) {
        int at = is_away ? 2 * PIECES : 0, count = is_away ? 1 : PIECES;
        for (int i = 0; i < count; i++)
            record[i] = (round * world_size + world_rank) * THREADS + thread;
        MPI_File_write_at(file, at, record, count, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, at, record, count, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 1; i < count; i++)
            CHECK(record[i] == record[0], "with %d handles, a read saw parts of two writes", handles);
        sleep_microseconds(20);
    }
    return NULL;
}

static void atomic_mode(void)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (handles = 1; handles <= LENGTH(files); handles++) {
        for (int i = 0; i < handles; i++) {
            files[i] = open_empty(MPI_COMM_WORLD, "atomic", spaced);
            MPI_File_set_atomicity(files[i], 1);
        }
        in_threads(rewrite_record);
        for (int i = 0; i < handles; i++)
            MPI_File_close(&files[i]);
    }
    MPI_Type_free(&spaced);
}

static int (*write_next)(MPI_File, const void *, int, MPI_Datatype, MPI_Status *);
static int first_writer;

static void *append_records(void *argument)
{
    for (int i = 0; i < RECORDS; i++)
        write_next(files[0], (int[]){first_writer + (int)(intptr_t)argument, i}, 2, MPI_INT, MPI_STATUS_IGNORE);
    return NULL;
}

/* Each record gets a place of its own, and those of a thread stay in order. */
static void pointer(MPI_Comm comm, const char *path)
{
    int size, rank, record[2];
    MPI_Comm_size(comm, &size);
    MPI_Comm_rank(comm, &rank);
    first_writer = rank * THREADS;
    files[0] = open_empty(comm, path, MPI_INT);
    in_threads(append_records);
    MPI_File_sync(files[0]);
    MPI_Barrier(comm);
    MPI_File_sync(files[0]);
    MPI_Offset bytes;
    MPI_File_get_size(files[0], &bytes);
    CHECK_EQUAL(bytes, sizeof record * size * THREADS * RECORDS);
    int *counts = test_allocate(sizeof(int) * size * THREADS);
    for (MPI_Offset i = 0; i < (MPI_Offset)size * THREADS * RECORDS; i++) {
        MPI_File_read_at(files[0], 2 * i, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(record[0] >= 0 && record[0] < size * THREADS, "a record is from writer %d", record[0]);
        CHECK_EQUAL(record[1], counts[record[0]]++);
    }
    free(counts);
    MPI_File_close(&files[0]);
}

int main(void)
{
    int provided;
    char own[32];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    atomic_mode();
    write_next = MPI_File_write_shared;
    pointer(MPI_COMM_WORLD, "shared");
    write_next = MPI_File_write;
    (void)snprintf(own, sizeof own, "own-%d", world_rank);
    pointer(MPI_COMM_SELF, own);
    return test_finish();
}
