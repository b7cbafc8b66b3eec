/* borrower MODE: the first and the last rank, on one machine, lend their memory to the fabric.
 *   repeat   50 long messages between the same buffers
 *   remap    long messages between buffers whose pages are replaced in every way
 *   window   puts and gets in a created and an allocated window
 *   stopped  the same while the target is stopped
 *   awake    rank 0 is stopped while it is read from, until the reader takes its first nap
 *   lost     rank 0 is stopped while it is read from, and then lost by SHIM_FAULT=second-read; ends with status 7 */
#include "require.h"

#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 256 << 10 };

static MPI_Comm pair;
static int other_pid;

static bool holds(const char *bytes, size_t length, int value)
{
    return bytes[0] == (char)value && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static char *map(void *at, size_t length)
{
    char *bytes = mmap(at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    require(bytes != MAP_FAILED, "mmap has failed");
    return bytes;
}

static void pass(char *bytes, const char *complaint)
{
    static int round;
    memset(bytes, rank ? 0 : round % 100 + 1, BYTES);
    if (rank)
        MPI_Recv(bytes, BYTES, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE);
    else
        MPI_Send(bytes, BYTES, MPI_BYTE, 1, 0, pair);
    require(holds(bytes, BYTES, round++ % 100 + 1), complaint);
}

static void remap(void)
{
    char *bytes = map(NULL, 2 * BYTES);
    pass(bytes, "wrong at first");
    map(bytes + BYTES / 2, BYTES / 4);
    pass(bytes, "wrong after mmap");
    require(madvise(bytes, BYTES, MADV_DONTNEED) == 0, "madvise has failed");
    pass(bytes, "wrong after madvise");
    map(bytes, 2 * BYTES);
    pass(bytes, "wrong after a second mmap");
    char *moved = mremap(bytes, 2 * BYTES, 2 * BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, 2 * BYTES));
    require(moved != MAP_FAILED, "mremap has failed");
    pass(moved, "wrong after mremap");
    pid_t child = fork();
    if (!child)
        _exit(!holds(moved, BYTES, moved[0]));
    pass(moved, "wrong after fork");
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "a child lacks its memory");
    munmap(moved, 2 * BYTES);
    for (int i = 0; i < 4; i++) {
        pass(bytes = map(NULL, BYTES), "wrong after munmap");
        munmap(bytes, BYTES);
        require((bytes = malloc(BYTES)), "out of memory");
        pass(bytes, "wrong after free");
        free(bytes);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Alloc_mem(80 << 20, MPI_INFO_NULL, &bytes); /* too long for its pages to be kept */
        pass(bytes, "wrong after MPI_Free_mem");
        MPI_Free_mem(bytes);
    }
    int file = memfd_create("borrowed", 0);
    bytes = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int i = 0; i < 2; i++) {
        require(bytes != MAP_FAILED && ftruncate(file, 0) == 0 && ftruncate(file, BYTES) == 0, "no shared memory");
        pass(bytes, "wrong after ftruncate");
    }
    bytes = map(NULL, 40 * BYTES); /* beyond the usual ulimit -l */
    for (size_t i = 0; i < 40; i++)
        pass(bytes + i * BYTES, "wrong in one of many buffers");
}

static void stop_rank_0(void)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", other_pid);
    MPI_Barrier(pair);
    if (rank == 1)
        kill(other_pid, SIGSTOP);
    for (; rank == 1 && state != 'T'; usleep(1000)) {
        FILE *file = fopen(path, "r");
        require(file && fscanf(file, "%*d %*s %c", &state) == 1 && fclose(file) == 0, "cannot see rank 0");
    }
}

/* Nine writes and nine reads. */
static void put_and_get(MPI_Win win)
{
    static char source[BYTES], result[BYTES];
    MPI_Datatype rows;
    MPI_Type_vector(4, 1000, 2000, MPI_BYTE, &rows);
    MPI_Type_commit(&rows);
    const struct {
        int bytes, count;
        MPI_Datatype type;
    } cases[] = {
        {1, 1, MPI_BYTE}, {8, 8, MPI_BYTE}, {20000, 20000, MPI_BYTE}, {4000, 1, rows}, {BYTES, BYTES, MPI_BYTE}};
    for (int i = 0; i < 5; i++) {
        memset(source, i + 1, BYTES);
        MPI_Put(source, cases[i].bytes, MPI_BYTE, 0, 0, cases[i].count, cases[i].type, win);
        MPI_Win_flush(0, win);
        MPI_Get(result, cases[i].bytes, MPI_BYTE, 0, 0, cases[i].count, cases[i].type, win);
        MPI_Win_flush(0, win);
        require(holds(result, (size_t)cases[i].bytes, i + 1), "a get differs from the put");
    }
    MPI_Type_free(&rows);
}

static void use_window(bool is_created, bool stops)
{
    static char own[BYTES];
    char *memory = own;
    MPI_Win win;
    if (is_created)
        MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, pair, &win);
    else
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, pair, &memory, &win);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (stops)
        stop_rank_0();
    if (rank == 1) {
        put_and_get(win);
        kill(other_pid, SIGCONT);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(pair);
    require(rank == 1 || holds(memory, BYTES, 5), "the window lacks the put");
    MPI_Win_free(&win);
}

static _Thread_local double reading_since;

/* The library naps in ppoll. Load can only delay the first nap. */
__attribute__((visibility("default"))) int nap(void *set, long count, void *limit, void *mask) __asm__("ppoll");
int nap(void *set, long count, void *limit, void *mask)
{
    if (reading_since) {
        require(MPI_Wtime() - reading_since > 0.9, "a nap during a transfer");
        kill(other_pid, SIGCONT);
    }
    reading_since = 0;
    return ((__typeof__(nap) *)dlsym(RTLD_NEXT, "ppoll"))(set, count, limit, mask);
}

static void stay_awake(void)
{
    static char bytes[BYTES];
    MPI_Request request;
    memset(bytes, !rank, BYTES);
    if (rank == 0)
        MPI_Isend(bytes, BYTES, MPI_BYTE, 1, 0, pair, &request);
    else
        MPI_Probe(0, 0, pair, MPI_STATUS_IGNORE);
    stop_rank_0();
    if (rank == 1) {
        reading_since = MPI_Wtime();
        MPI_Irecv(bytes, BYTES, MPI_BYTE, 0, 0, pair, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(!reading_since && holds(bytes, BYTES, 1), "the message is wrong, or was not read from its sender");
}

static void lose_sender(void)
{
    static char bytes[2][BYTES];
    MPI_Request requests[2];
    memset(bytes, !rank, sizeof bytes);
    MPI_Comm_set_errhandler(pair, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2 && rank == 0; i++)
        MPI_Isend(bytes[i], BYTES, MPI_BYTE, 1, 0, pair, &requests[i]);
    stop_rank_0();
    while (rank == 0)
        pause();
    for (int i = 0; i < 2; i++)
        MPI_Irecv(bytes[i], BYTES, MPI_BYTE, 0, 0, pair, &requests[i]);
    require(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) != MPI_SUCCESS, "the receives have succeeded");
    memset(bytes, 2, sizeof bytes);
    kill(other_pid, SIGCONT);
    usleep(500000);
    require(holds((char *)bytes, sizeof bytes, 2), "the provider has written to a buffer after its receive");
    MPI_Abort(pair, 7);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 || rank == size - 1 ? 0 : MPI_UNDEFINED, 0, &pair);
    if (pair == MPI_COMM_NULL)
        return MPI_Finalize();
    MPI_Comm_rank(pair, &rank);
    require(argc == 2, "name a mode");
    other_pid = getpid();
    MPI_Sendrecv_replace(&other_pid, 1, MPI_INT, !rank, 0, !rank, 0, pair, MPI_STATUS_IGNORE);
    if (strcmp(argv[1], "repeat") == 0) {
        char *bytes = map(NULL, BYTES);
        if (rank)
            MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &bytes);
        for (int i = 0; i < 50; i++)
            pass(bytes, "a message is wrong");
    } else if (strcmp(argv[1], "remap") == 0) {
        remap();
    } else if (strcmp(argv[1], "awake") == 0) {
        stay_awake();
    } else if (strcmp(argv[1], "lost") == 0) {
        lose_sender();
    } else {
        use_window(true, strcmp(argv[1], "stopped") == 0);
        use_window(false, strcmp(argv[1], "stopped") == 0);
    }
    return MPI_Finalize();
}
