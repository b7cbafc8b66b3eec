/* No waiter for a lock starves or spins, and the order of the waiters makes no deadlock, in any flavour of window.
 * With SLOWNESS, a pause grows long enough to be mistaken for a deadlock.
 * ranks: 3
 * variant: SLOWNESS=70
 * variant: TUTTI_SPIN_TIME=0
 */
#include "windows.h"

enum { WRITER = 0, OVERLAP_MILLISECONDS = 30, DEPENDENT_ROUNDS = 40 };
/* Fair locks take a few epochs; the rest is for a waiter that is slow to ask. */
enum { EPOCH_MICROSECONDS = 2000, MOST_EPOCHS = 2000, LONG_WAIT_MICROSECONDS = 300000 };
enum { TAG_TURN, TAG_HOLDING };

static struct window window;

static void tell(int rank, int tag, int value)
{
    MPI_Send(&value, 1, MPI_INT, rank, tag, MPI_COMM_WORLD);
}

static int hear(int rank, int tag)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void write_mark(void)
{
    hear(1, TAG_TURN);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, WRITER, 0, window.win);
    MPI_Put(&(int){1}, 1, MPI_INT, WRITER, window_place(&window, WRITER, 0), 1, MPI_INT, window.win);
    MPI_Win_unlock(WRITER, window.win);
}

static int lock_and_read_mark(void)
{
    int mark;
    MPI_Win_lock(MPI_LOCK_SHARED, WRITER, 0, window.win);
    MPI_Get(&mark, 1, MPI_INT, WRITER, window_place(&window, WRITER, 0), 1, MPI_INT, window.win);
    MPI_Win_flush(WRITER, window.win);
    return mark;
}

static void hold_before_writer(void)
{
    CHECK_EQUAL(lock_and_read_mark(), 0);
    tell(WRITER, TAG_TURN, 0);
}

/* Returns the mark that the other has read. */
static int hand_over(int other)
{
    tell(other, TAG_TURN, 0);
    for (int waited = 0, has_come = 0; waited < OVERLAP_MILLISECONDS && !has_come; waited++) {
        sleep_microseconds(1000);
        MPI_Iprobe(other, TAG_HOLDING, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock(WRITER, window.win);
    return hear(other, TAG_HOLDING);
}

static int take_over(int other)
{
    hear(other, TAG_TURN);
    int mark = lock_and_read_mark();
    tell(other, TAG_HOLDING, mark);
    return mark;
}

/* Each reader keeps its lock until the other has one too, or for a while if that does not come. */
static void read_until_marked(void)
{
    int other = 3 - world_rank, mark = 0;
    bool holds = world_rank == 1;
    if (holds)
        hold_before_writer();
    for (; !mark; holds = !holds)
        mark = holds ? hand_over(other) : take_over(other);
    if (holds)
        MPI_Win_unlock(WRITER, window.win);
}

/* Rank 1 keeps its lock until rank 2 has had many. */
static void read_under_long_lock(void)
{
    if (world_rank == 1) {
        hold_before_writer();
        tell(2, TAG_TURN, 0);
        hear(2, TAG_TURN);
        MPI_Win_unlock(WRITER, window.win);
        return;
    }
    hear(1, TAG_TURN);
    for (int round = 0; round < DEPENDENT_ROUNDS; round++) {
        sleep_microseconds(500);
        CHECK_EQUAL(lock_and_read_mark(), 0);
        MPI_Win_unlock(WRITER, window.win);
    }
    tell(1, TAG_TURN, 0);
}

/* Each reader keeps its lock until the other has one too, however long that takes. */
static void read_hand_over_hand(void)
{
    int other = 3 - world_rank;
    if (world_rank == 1)
        hold_before_writer();
    for (int round = 0; round < 2 * DEPENDENT_ROUNDS; round++) {
        if (round % 2 == world_rank - 1) {
            sleep_microseconds(200 * number_from_environment("SLOWNESS"));
            tell(other, TAG_TURN, 0);
            hear(other, TAG_HOLDING);
            MPI_Win_unlock(WRITER, window.win);
        } else {
            CHECK_EQUAL(take_over(other), 0);
        }
    }
    if (world_rank == 1)
        MPI_Win_unlock(WRITER, window.win);
}

static void contend(enum flavour flavour, void (*read)(void))
{
    window = window_open(flavour, 1);
    if (world_rank == WRITER)
        write_mark();
    else
        read();
    window_close(&window);
}

enum kind { BY_EXCLUSIVE, BY_SHARED, BY_LOCK_ALL, KINDS };

static void lock(enum kind kind, int rank)
{
    if (kind == BY_LOCK_ALL)
        MPI_Win_lock_all(0, window.win);
    else
        MPI_Win_lock(kind == BY_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, rank, 0, window.win);
}

static void unlock(enum kind kind, int rank)
{
    kind == BY_LOCK_ALL ? MPI_Win_unlock_all(window.win) : MPI_Win_unlock(rank, window.win);
}

static int add(int rank, int value)
{
    int before;
    MPI_Fetch_and_op(&value, &before, MPI_INT, rank, window_place(&window, rank, 0), MPI_SUM, window.win);
    MPI_Win_flush(rank, window.win);
    return before;
}

/* Ranks 1 and 2 take their locks again at once, until rank 0 has been in. With `are_apart` each has its own target. */
static void outlast_retakers(enum flavour flavour, enum kind holder, enum kind waiter, bool are_apart)
{
    window = window_open(flavour, 1);
    if (world_rank == 0) {
        hear(1, TAG_HOLDING);
        lock(waiter, 1);
        for (int rank = 1; rank <= 1 + are_apart; rank++)
            add(rank, 1);
        unlock(waiter, 1);
    }
    for (int epoch = 0, mark = 0, rank = are_apart ? world_rank : 1; world_rank && !mark; epoch++) {
        CHECK(epoch < MOST_EPOCHS, "a waiter of kind %d starves behind kind %d in flavour %d", waiter, holder, flavour);
        lock(holder, rank);
        mark = add(rank, 0);
        if (world_rank == 1 && epoch == 0)
            tell(0, TAG_HOLDING, 0);
        sleep_microseconds(EPOCH_MICROSECONDS);
        unlock(holder, rank);
    }
    window_close(&window);
}

/* MPI_Win_lock_all must not keep rank 0's lock while it waits for that of rank 2, whose holder wants both. */
static void lock_all_meets_two_locks(void)
{
    window = window_open(SHARED, 1);
    if (world_rank == 2)
        lock(BY_EXCLUSIVE, 2);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 2) {
        sleep_microseconds(OVERLAP_MILLISECONDS * 1000L);
        lock(BY_EXCLUSIVE, 0);
        add(0, 1), add(2, 1);
        unlock(BY_EXCLUSIVE, 2), unlock(BY_EXCLUSIVE, 0);
    } else {
        lock(BY_LOCK_ALL, 0);
        CHECK_EQUAL(add(0, 0) + add(2, 0), 2);
        unlock(BY_LOCK_ALL, 0);
    }
    window_close(&window);
}

static void waiters_sleep(enum flavour flavour)
{
    window = window_open(flavour, 1);
    if (world_rank == 0)
        lock(BY_EXCLUSIVE, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    enum kind kind = world_rank == 1 ? BY_LOCK_ALL : BY_EXCLUSIVE;
    clock_t before = clock();
    world_rank ? lock(kind, 0) : sleep_microseconds(LONG_WAIT_MICROSECONDS);
    add(0, 0);
    double used = (double)(clock() - before) / CLOCKS_PER_SEC;
    unlock(kind, 0);
    CHECK(world_rank == 0 || used < LONG_WAIT_MICROSECONDS / 4e6, "a waiter has used %.3f s of CPU", used);
    window_close(&window);
}

int main(void)
{
    test_start();
    for (enum flavour flavour = CREATED; flavour <= ALLOCATED; flavour++) {
        contend(flavour, read_until_marked);
        contend(flavour, read_under_long_lock);
        contend(flavour, read_hand_over_hand);
        for (enum kind kind = 0; kind < KINDS; kind++) {
            outlast_retakers(flavour, BY_EXCLUSIVE, kind, false);
            if (kind != BY_EXCLUSIVE)
                outlast_retakers(flavour, kind, BY_EXCLUSIVE, false);
        }
        outlast_retakers(flavour, BY_EXCLUSIVE, BY_LOCK_ALL, true);
        waiters_sleep(flavour);
    }
    if (is_on_one_host())
        lock_all_meets_two_locks();
    return test_finish();
}
