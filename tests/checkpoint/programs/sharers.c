/* Ranks count in windows and in a file, in every way at once, until some rounds after the file `end` has appeared. Each
 * also counts for itself, so a lost, doubled or unshared update shows.
 *
 * With the argument `threads`, further threads load, store and make system calls in the other ranks' memory all the
 * time. Without it, no rank has a pointer to another's, so a restart may part them. With a further `unruly` they make
 * no system calls there, and a thread of rank 0's cannot be stopped until its child is killed. */
#include "../../mpi/windows.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOCKED, ADDED, FENCED, POSTED, INTS, LAST_ROUNDS = 4, RECORD = 3000 };

static atomic_bool is_over;
static bool is_unruly;

static struct hammer {
    struct window window;
    pthread_t thread;
    atomic_uint *counter; /* rank 0's */
    unsigned *scratch;    /* in the next rank's memory */
    unsigned strokes;
} hammers[2];

static void *strike(void *argument)
{
    struct hammer *hammer = argument;
    int ends[2];
    CHECK(pipe(ends) == 0, "no pipe");
    CHECK(setpriority(PRIO_PROCESS, 0, 19) == 0, "this thread would starve the others");
    while (!is_over) {
        atomic_fetch_add(hammer->counter, 1);
        CHECK(*hammer->scratch == hammer->strokes, "%u is left of %u", *hammer->scratch, hammer->strokes);
        hammer->strokes++;
        if (is_unruly)
            *hammer->scratch = hammer->strokes;
        else
            CHECK(write(ends[1], &hammer->strokes, sizeof(int)) > 0 && read(ends[0], hammer->scratch, sizeof(int)) > 0,
                  "a system call has failed");
    }
    return NULL;
}

static void *await_child(void *unused)
{
    if (syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0L, 0L, 0L, 0L) != 0)
        return unused;
    for (long file = 0; file < 256; file++)
        syscall(SYS_close, file);
    for (;;)
        syscall(SYS_ppoll, NULL, 0L, NULL, NULL, 0L);
}

/* What is kept for a checkpoint must not come out of the program's descriptors. */
static int spare_descriptors(void)
{
    int files[64], count = 0;
    while (count < 64 && (files[count] = dup(1)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(files[i]);
    return count;
}

static void make_many_windows(void)
{
    struct window windows[12];
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max});
    int before = spare_descriptors();
    for (int i = 0; i < 12; i++)
        windows[i] = window_open(ALLOCATED, INTS);
    CHECK_EQUAL(spare_descriptors(), before);
    for (int i = 0; i < 12; i++)
        window_close(&windows[i]);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void *memory_of(const struct window *window, int rank)
{
    MPI_Aint bytes;
    int unit;
    void *memory;
    MPI_Win_shared_query(window->win, rank, &bytes, &unit, &memory);
    CHECK(bytes > 0, "the window is not mapped");
    return memory;
}

static void start_hammer(struct hammer *hammer, enum flavour flavour)
{
    hammer->window = window_open(flavour, 2);
    hammer->counter = memory_of(&hammer->window, 0);
    hammer->scratch = (unsigned *)memory_of(&hammer->window, (world_rank + 1) % world_size) + 1;
    CHECK(pthread_create(&hammer->thread, NULL, strike, hammer) == 0, "no thread");
}

static void stop_hammer(struct hammer *hammer)
{
    is_over = true;
    pthread_join(hammer->thread, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &hammer->strokes, 1, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    CHECK(*hammer->counter == hammer->strokes, "counted %u of %u", *hammer->counter, hammer->strokes);
    window_close(&hammer->window);
}

static void add_one(const struct window *window, int rank, int index)
{
    static const int one = 1;
    MPI_Accumulate(&one, 1, MPI_INT, rank, window_place(window, rank, index), 1, MPI_INT, MPI_SUM, window->win);
}

/* The pauses let checkpoints find locks held and awaited. */
static void count_under_locks(const struct window *window, int round)
{
    int value, rank = round % world_size;
    MPI_Aint place = window_place(window, rank, LOCKED);
    for (int turn = 0; turn < 2; turn++) {
        if ((turn + world_rank) % 2) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window->win);
            MPI_Get(&value, 1, MPI_INT, rank, place, 1, MPI_INT, window->win);
            MPI_Win_flush(rank, window->win);
            usleep(100);
            value++;
            MPI_Put(&value, 1, MPI_INT, rank, place, 1, MPI_INT, window->win);
            MPI_Win_unlock(rank, window->win);
        } else {
            MPI_Win_lock_all(0, window->win);
            add_one(window, rank, ADDED);
            usleep(100);
            MPI_Win_unlock_all(window->win);
        }
    }
}

static void count_in_epochs(const struct window *window, int round)
{
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    count_under_locks(window, round);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    add_one(window, round % world_size, FENCED);
    usleep(50 * (unsigned)world_rank);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    MPI_Win_post(all, 0, window->win);
    MPI_Win_start(all, 0, window->win);
    add_one(window, round % world_size, POSTED);
    usleep(50 * (unsigned)world_rank);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    MPI_Group_free(&all);
    int expected = (round + world_size - world_rank) / world_size * world_size;
    for (int i = 0; i < INTS; i++)
        CHECK(window->memory[i] == expected, "count %d of flavour %d is %d, not %d", i, window->flavour,
              window->memory[i], expected);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* All write the same bytes of one file in atomic mode, and append to the other by its shared pointer. */
static void count_in_files(MPI_File atomic, MPI_File log, int round)
{
    static int record[RECORD];
    MPI_Offset position;
    for (int i = 0; i < RECORD; i++)
        record[i] = round * world_size + world_rank;
    MPI_File_write_at(atomic, 0, record, RECORD, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(atomic, 0, record, RECORD, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(record, record + 1, sizeof record - sizeof *record) == 0, "writes are mixed");
    MPI_File_write_shared(log, &round, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position_shared(log, &position);
    CHECK(position == (round + 1) * world_size * (MPI_Offset)sizeof round, "the pointer is at %ld", (long)position);
}

static MPI_File open_file(const char *name)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    return file;
}

static void try_to_share(MPI_Comm host)
{
    char text[MPI_MAX_ERROR_STRING] = "shared";
    void *memory;
    MPI_Win win;
    MPI_Comm_set_errhandler(host, MPI_ERRORS_RETURN);
    int length, error = MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, host, &memory, &win);
    if (error)
        MPI_Error_string(error, text, &length);
    else
        MPI_Win_free(&win);
    if (world_rank == 0)
        puts(text);
}

int main(int argc, char **argv)
{
    test_start();
    bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    pthread_t stuck;
    is_unruly = argc > 2;
    if (is_unruly)
        make_many_windows();
    if (is_unruly && world_rank == 0)
        CHECK(pthread_create(&stuck, NULL, await_child, NULL) == 0 && pthread_detach(stuck) == 0, "no thread");
    if (has_threads) {
        start_hammer(&hammers[0], SHARED);
        start_hammer(&hammers[1], OVER_ALLOC_MEM);
    }
    struct window windows[] = {window_open(ALLOCATED, INTS), window_open(OVER_ALLOC_MEM, INTS),
                               window_open(CREATED, INTS)};
    MPI_File atomic = open_file("atomic"), log = open_file("log");
    MPI_File_set_atomicity(atomic, true);
    if (world_rank == 0)
        puts("counting");
    for (int round = 0, left = LAST_ROUNDS; left; round++) {
        struct window brief = window_open(round % 2 ? ALLOCATED : OVER_ALLOC_MEM, INTS);
        for (size_t i = 0; i < sizeof windows / sizeof *windows; i++)
            count_in_epochs(&windows[i], round);
        count_in_epochs(&brief, 0);
        window_close(&brief);
        count_in_files(atomic, log, round);
        left -= access("end", F_OK) == 0;
        MPI_Bcast(&left, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; i < 2 && has_threads; i++)
        stop_hammer(&hammers[i]);
    for (size_t i = 0; i < sizeof windows / sizeof *windows; i++)
        window_close(&windows[i]);
    MPI_File_close(&atomic);
    MPI_File_close(&log);
    try_to_share(host);
    MPI_Comm_free(&host);
    return test_finish();
}
