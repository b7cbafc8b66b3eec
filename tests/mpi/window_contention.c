/* Atomics and locks under contention between ranks and threads, and targets that stay outside MPI or are still making
 * the window.
 * ranks: 2 4
 * gpu: 2
 * variant: TUTTI_SPIN_TIME=0
 * marks: threads
 */
#include "windows.h"

#include <pthread.h>

enum { THREADS = 3, LONG_COUNT = 7000 };
enum { TICKETS, SWAPPED, LEFT, RIGHT, FLAG, LONG_START, INTS = LONG_START + LONG_COUNT };

static struct window window;

static MPI_Aint at(int index)
{
    return window_place(&window, 0, index);
}

static int read_int(int index)
{
    int value;
    MPI_Fetch_and_op(NULL, &value, MPI_INT, 0, at(index), MPI_NO_OP, window.win);
    MPI_Win_flush_local(0, window.win);
    return value;
}

static void *count_atomically(void *ticket_sum)
{
    int ones[LONG_COUNT], ticket = -1;
    for (int i = 0; i < LONG_COUNT; i++)
        ones[i] = 1;
    struct mirror from = mirror_any(ones, sizeof ones), to = mirror_any(&ticket, sizeof ticket);
    for (int round = 0; round < scaled(20); round++) {
        MPI_Fetch_and_op(from.address, to.address, MPI_INT, 0, at(TICKETS), MPI_SUM, window.win);
        MPI_Accumulate(from.address, LONG_COUNT, MPI_INT, 0, at(LONG_START), LONG_COUNT, MPI_INT, MPI_SUM, window.win);
        round % 2 ? MPI_Win_flush_all(window.win) : MPI_Win_flush_local_all(window.win);
        mirror_pull(to);
        *(int *)ticket_sum += ticket;
        for (int guess = -1, seen = 0; seen != guess;) {
            guess = seen;
            int next = guess + 1;
            MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT, 0, at(SWAPPED), window.win);
            MPI_Win_flush(0, window.win);
        }
    }
    mirror_free(from);
    mirror_free(to);
    return NULL;
}

static void atomics_lose_nothing(void)
{
    pthread_t threads[THREADS];
    int sums[THREADS] = {0}, sum = 0, total = scaled(20) * THREADS * world_size;
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, count_atomically, &sums[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        sum += sums[i];
    }
    MPI_Win_unlock_all(window.win);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, total * (total - 1) / 2);
    mirror_pull(window.mirror);
    for (int i = 0; world_rank == 0 && i < INTS; i++)
        CHECK_EQUAL(window.memory[i], i <= SWAPPED || i >= LONG_START ? total : 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void write_int(int index, int value)
{
    MPI_Put(&value, 1, MPI_INT, 0, at(index), 1, MPI_INT, window.win);
    MPI_Win_flush(0, window.win);
}

/* Only a holder of the exclusive lock ever sees the two counts differ. */
static void locks_exclude(void)
{
    for (int round = 0; round < scaled(60); round++) {
        bool writes = (round + world_rank) % 2;
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window.win);
        int count = read_int(LEFT);
        CHECK_EQUAL(read_int(RIGHT), count);
        if (writes) {
            write_int(LEFT, count + 1);
            sleep_microseconds(50);
            write_int(RIGHT, count + 1);
        }
        MPI_Win_unlock(0, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    mirror_pull_part(window.mirror, &window.memory[RIGHT], sizeof(int));
    CHECK_EQUAL(window.memory[RIGHT], world_rank ? 0 : scaled(30) * world_size);
}

static void *read_flag(void *value)
{
    *(int *)value = read_int(FLAG);
    return NULL;
}

/* Under MPI_Win_lock_all, no thread may slip past the one that waits for the lock. */
static void threads_wait_for_one_lock(void)
{
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        write_int(FLAG, -1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        sleep_microseconds(30000);
        write_int(FLAG, 0);
        MPI_Win_unlock(0, window.win);
    } else {
        pthread_t threads[THREADS];
        int values[THREADS];
        MPI_Win_lock_all(0, window.win);
        for (int i = 0; i < THREADS; i++)
            CHECK_EQUAL(pthread_create(&threads[i], NULL, read_flag, &values[i]), 0);
        for (int i = 0; i < THREADS; i++) {
            pthread_join(threads[i], NULL);
            CHECK_EQUAL(values[i], 0);
        }
        MPI_Win_unlock_all(window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The unified model lets a program poll its window, which is a race by the rules of C. */
__attribute__((no_sanitize("thread"))) static int poll_int(int *place)
{
    mirror_pull_part(window.mirror, place, sizeof *place);
    return *(const volatile int *)place;
}

/* Rank 0 makes no call until every other rank has been through two epochs on it. */
static void target_computes(void)
{
    for (int epoch = 0, one = 1; world_rank > 0 && epoch < 2; epoch++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, at(FLAG), 1, MPI_INT, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
    }
    while (world_rank == 0 && poll_int(&window.memory[FLAG]) != 2 * (world_size - 1))
        sleep_microseconds(200);
}

/* Rank 0 makes no call between its put and the answer, which rank 1 gives only once all of the put has come. */
static void origin_computes(enum flavour flavour, int ints)
{
    int *source = test_allocate(ints * sizeof(int)), other = 1 - world_rank;
    source[0] = source[ints - 1] = 1;
    struct mirror from = mirror_any(source, ints * sizeof(int));
    window = window_open(flavour, ints);
    if (world_rank < 2) {
        MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window.win);
        for (int turn = 0; turn < 2; turn++) {
            if (turn == world_rank)
                MPI_Put(from.address, ints, MPI_INT, other, window_place(&window, other, 0), ints, MPI_INT, window.win);
            while (turn != world_rank && !(poll_int(window.memory) && poll_int(window.memory + ints - 1)))
                sleep_microseconds(200);
        }
        MPI_Win_unlock(other, window.win);
    }
    window_close(&window);
    mirror_free(from);
    free(source);
}

static void used_as_soon_as_made(void)
{
    for (int round = 0; round < scaled(50); round++) {
        int own = world_rank + round, got, target = (world_rank + 1 + round) % world_size;
        MPI_Win win;
        MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
        MPI_Get(&got, 1, MPI_INT, target, 0, 1, MPI_INT, win);
        MPI_Win_unlock(target, win);
        CHECK_EQUAL(got, target + round);
        MPI_Win_free(&win);
    }
}

/* The window lies in shared memory, where the origin looks for itself. */
static void flush_completes_a_fetching_write(void)
{
    struct window shared = window_open(SHARED, 1);
    int target = (world_rank + 1) % world_size, unit, fetched, *seen;
    MPI_Win win;
    MPI_Win_shared_query(shared.win, target, &(MPI_Aint){0}, &unit, &seen);
    MPI_Win_create(shared.memory, unit, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, shared.win);
    MPI_Win_lock_all(0, win);
    for (int value = 1; value <= scaled(300); value++) {
        int previous = value - 1;
        if (value % 2)
            MPI_Fetch_and_op(&value, &fetched, MPI_INT, target, 0, MPI_REPLACE, win);
        else
            MPI_Compare_and_swap(&value, &previous, &fetched, MPI_INT, target, 0, win);
        MPI_Win_flush(target, win);
        MPI_Win_sync(shared.win);
        CHECK_EQUAL(*seen, value);
        CHECK_EQUAL(fetched, previous);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_unlock_all(shared.win);
    MPI_Win_free(&win);
    window_close(&shared);
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    used_as_soon_as_made();
    if (is_on_one_host())
        flush_completes_a_fetching_write();
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        window = window_open(flavour, INTS);
        atomics_lose_nothing();
        locks_exclude();
        threads_wait_for_one_lock();
        target_computes();
        window_close(&window);
        origin_computes(flavour, 1);
        origin_computes(flavour, 1 << 20);
    }
    return test_finish();
}
