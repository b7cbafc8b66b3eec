/* windows VICTIMS [FLAVOR [EPOCH]]: ranks die at seeded moments while all make, use and free windows. A call that
 * succeeds has the right data, and after one that fails, nothing writes to its buffers. The survivors shrink, and go on
 * until no victim is left. With "cases" as its argument, it runs those that chance would seldom hit. */
#include "survival.h"

#include <string.h>

enum flavor { ALLOCATED, CREATED, IN_HEAP, DYNAMIC, FLAVORS };
enum epoch { LOCK, ACCUMULATE, FENCE, POST_AND_START, REQUESTS, EPOCHS };
enum { MOST_WORDS = 40000, ONE_PIECE_WORDS = 1024, STEPS = 12, POISON = -77, LIFE_MICROSECONDS = 40000 };

static MPI_Comm comm;
static MPI_Win win;
static int rank, size, words;
static int64_t *memory, got[MOST_WORDS], given[MOST_WORDS];
static MPI_Aint *bases;

static void fill(int64_t *block, int64_t value)
{
    for (int i = 0; i < words; i++)
        block[i] = value;
}

static void check_filled(const int64_t *block, int64_t value)
{
    for (int i = 0; i < words; i++)
        CHECK(block[i] == value, "word %d of %d is %lld, not %lld", i, words, (long long)block[i], (long long)value);
}

static int get(int target)
{
    return MPI_Get(got, words, MPI_INT64_T, target, bases[target], words, MPI_INT64_T, win);
}

/* In halves, so that a death can come between them. */
static int put(int target, int64_t value)
{
    int half = words / 2;
    fill(given, value);
    int error = MPI_Put(given, half, MPI_INT64_T, target, bases[target], half, MPI_INT64_T, win);
    return error ? error
                 : MPI_Put(given + half, half, MPI_INT64_T, target, bases[target] + half * (MPI_Aint)sizeof *given,
                           half, MPI_INT64_T, win);
}

static int lock_step(int step)
{
    int target = step % 2 % size, writes = (rank + step / 2) % 3, error;
    if ((error = MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, win)) ||
        (error = get(target)) || (error = MPI_Win_flush(target, win)))
        return error;
    check_filled(got, got[0]);
    return writes && (error = put(target, got[0] + 1)) ? error : MPI_Win_unlock(target, win);
}

/* Tutti applies up to one piece as a whole. */
static int accumulate_step(void)
{
    int error = MPI_Win_lock_all(0, win);
    fill(given, 1);
    for (int i = 0; i < 8 && !error; i++)
        if (!(error = MPI_Get_accumulate(given, words, MPI_INT64_T, got, words, MPI_INT64_T, 0, bases[0], words,
                                         MPI_INT64_T, MPI_SUM, win)) &&
            !(error = MPI_Win_flush(0, win)))
            check_filled(got, got[0]);
    return error ? error : MPI_Win_unlock_all(win);
}

static int fence_step(int step)
{
    int right = (rank + 1) % size, error;
    if ((error = MPI_Win_fence(MPI_MODE_NOPRECEDE, win)) || (error = put(right, 1000 * step + right)) ||
        (error = MPI_Win_fence(0, win)))
        return error;
    check_filled(memory, 1000 * step + rank);
    if ((error = get(right)) || (error = MPI_Win_fence(MPI_MODE_NOSUCCEED, win)))
        return error;
    check_filled(got, 1000 * step + right);
    return MPI_SUCCESS;
}

static int post_step(int step)
{
    int right = (rank + 1) % size, error;
    MPI_Group all, origin, target;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &(int){(rank + size - 1) % size}, &origin);
    MPI_Group_incl(all, 1, &right, &target);
    if (!(error = MPI_Win_post(origin, 0, win)) && !(error = MPI_Win_start(target, 0, win)) &&
        !(error = put(right, 1000 * step + right)) && !(error = MPI_Win_complete(win)) && !(error = MPI_Win_wait(win)))
        check_filled(memory, 1000 * step + rank);
    MPI_Group_free(&all);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    return error;
}

static int request_step(int step)
{
    int target = (rank + step) % size, error;
    MPI_Request request;
    fill(got, -1);
    if ((error = MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win)) ||
        (error = MPI_Rget(got, words, MPI_INT64_T, target, bases[target], words, MPI_INT64_T, win, &request)) ||
        (error = MPI_Wait(&request, MPI_STATUS_IGNORE)))
        return error;
    check_filled(got, target);
    return MPI_Win_unlock(target, win);
}

static int make_window(enum flavor flavor)
{
    MPI_Aint bytes = words * (MPI_Aint)sizeof *memory, own = 0;
    memory = NULL;
    if (flavor == IN_HEAP)
        MPI_Alloc_mem(MOST_WORDS * sizeof *memory, MPI_INFO_NULL, &memory);
    else if (flavor != ALLOCATED)
        memory = test_allocate((size_t)bytes);
    int error = flavor == ALLOCATED ? MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &memory, &win)
                : flavor == DYNAMIC ? MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win)
                                    : MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, comm, &win);
    if (error)
        return error;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (flavor == DYNAMIC) {
        MPI_Win_attach(win, memory, bytes);
        MPI_Get_address(memory, &own);
    }
    fill(memory, rank);
    return MPI_Allgather(&own, 1, MPI_AINT, bases, 1, MPI_AINT, comm);
}

static void free_memory(enum flavor flavor)
{
    if (flavor == IN_HEAP)
        MPI_Free_mem(memory);
    else if (flavor != ALLOCATED)
        free(memory);
    memory = NULL;
}

static void check_free(int expected)
{
    CHECK_ERROR(MPI_Win_free(&win), expected);
    CHECK(win == MPI_WIN_NULL, "the handle remains");
}

/* Says whether all are done. */
static int run_round(enum flavor flavor, enum epoch epoch, int is_doomed)
{
    int error = make_window(flavor);
    for (int step = 1; step <= STEPS && !error; step++)
        error = epoch == LOCK             ? lock_step(step)
                : epoch == ACCUMULATE     ? accumulate_step()
                : epoch == FENCE          ? fence_step(step)
                : epoch == POST_AND_START ? post_step(step)
                                          : request_step(step);
    fill(got, POISON);
    if (error && class_of_error(error) != MPIX_ERR_REVOKED)
        CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
    if (error)
        MPIX_Comm_revoke(comm);
    if (win != MPI_WIN_NULL && MPI_Win_free(&win))
        error = MPIX_ERR_PROC_FAILED;
    CHECK(win == MPI_WIN_NULL, "the handle remains");
    if (flavor != ALLOCATED)
        fill(memory, POISON);

    int is_done = !error && !is_doomed;
    is_done = MPIX_Comm_agree(comm, &is_done) == MPI_SUCCESS && is_done;
    renew(&comm, &rank, &size);
    check_filled(got, POISON);
    if (flavor != ALLOCATED)
        check_filled(memory, POISON);
    free_memory(flavor);
    return is_done;
}

static void check_revokes(enum flavor flavor)
{
    CHECK_ERROR(make_window(flavor), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_SUCCESS);
    MPIX_Comm_revoke(comm);
    CHECK_ERROR(fence_step(1), MPI_SUCCESS);
    check_free(MPI_SUCCESS);
    free_memory(flavor);
    renew(&comm, &rank, &size);
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    else
        CHECK_ERROR(make_window(flavor), MPIX_ERR_REVOKED);
    free_memory(flavor);
    renew(&comm, &rank, &size);
}

static void check_dead_holder(enum flavor flavor)
{
    CHECK_ERROR(make_window(flavor), MPI_SUCCESS);
    MPIX_Comm_agree(comm, &(int){1});
    if (rank == size - 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        fill(given, POISON);
        MPI_Put(given, 1, MPI_INT64_T, 0, bases[0], 1, MPI_INT64_T, win);
        MPI_Win_flush(0, win);
    }
    MPIX_Comm_agree(comm, &(int){1});
    if (rank == size - 1) {
        sleep_microseconds(2000);
        die_now();
    }
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(get(0), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Win_unlock(0, win), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Win_lock_all(MPI_MODE_NOCHECK, win), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), MPIX_ERR_PROC_FAILED);
    check_free(MPIX_ERR_PROC_FAILED);
    free_memory(flavor);
    renew(&comm, &rank, &size);
}

static void die_of_fault(int signal)
{
    (void)signal;
    die_now();
}

/* In a mapped window, the fault comes while the accumulate has its target's guard, and is half done. */
static void check_death_in_accumulate(void)
{
    CHECK_ERROR(make_window(ALLOCATED), MPI_SUCCESS);
    MPIX_Comm_agree(comm, &(int){1});
    int error = MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    if (rank == size - 1) {
        size_t page = (size_t)getpagesize();
        char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(pages, 1, page);
        mprotect(pages + page, page, PROT_NONE);
        (void)signal(SIGSEGV, die_of_fault);
        MPI_Accumulate(pages + page - words * sizeof *given / 2, words, MPI_INT64_T, 0, 0, words, MPI_INT64_T, MPI_SUM,
                       win);
    }
    while (!error &&
           !(error = MPI_Get_accumulate(NULL, 0, MPI_INT64_T, got, words, MPI_INT64_T, 0, 0, words, MPI_INT64_T,
                                        MPI_NO_OP, win)) &&
           !(error = MPI_Win_flush(0, win)))
        check_filled(got, 0);
    CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
    check_free(MPIX_ERR_PROC_FAILED);
    renew(&comm, &rank, &size);
}

static void run_cases(void)
{
    words = ONE_PIECE_WORDS;
    check_revokes(ALLOCATED);
    check_dead_holder(ALLOCATED);
    check_dead_holder(DYNAMIC);
    check_death_in_accumulate();
}

static void run_rounds(int victims, int flavor, int epoch)
{
    int is_doomed = is_victim(victims);
    if (is_doomed)
        die_within(LIFE_MICROSECONDS);
    for (int is_done = 0; !is_done;) {
        enum flavor chosen_flavor = (enum flavor)(flavor < 0 ? random_below(FLAVORS) : flavor);
        enum epoch chosen_epoch = (enum epoch)(epoch < 0 ? random_below(EPOCHS) : epoch);
        words = (int[]){8, ONE_PIECE_WORDS, 4000, MOST_WORDS}[random_below(chosen_epoch == ACCUMULATE ? 2 : 4)];
        is_done = run_round(chosen_flavor, chosen_epoch, is_doomed);
    }
    CHECK_EQUAL(size, world_size - victims);
}

static int number_at(int index, int argc, char **argv)
{
    return index < argc ? (int)strtol(argv[index], NULL, 10) : -1;
}

int main(int argc, char **argv)
{
    test_start();
    return_errors();
    bases = test_allocate((size_t)world_size * sizeof *bases);
    comm = MPI_COMM_WORLD;
    renew(&comm, &rank, &size);
    if (argc > 1 && strcmp(argv[1], "cases") == 0)
        run_cases();
    else
        run_rounds(number_at(1, argc, argv), number_at(2, argc, argv), number_at(3, argc, argv));
    printf("survived\n");
    free(bases);
    MPI_Comm_free(&comm);
    return test_finish();
}
