/* What can be asked of a window, and the errors of one-sided calls, which write nothing.
 * ranks: 1 3
 * marks: portable
 */
#include "windows.h"

enum { INTS = 20000 };

static int deletions, handled;

static int on_delete(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key;
    CHECK(value == state, "another value");
    deletions++;
    return MPI_SUCCESS;
}

static void on_error(MPI_Win *win, int *code, ...) // NOLINT(readability-non-const-parameter)
{
    (void)win;
    handled = *code;
}

static void *attribute(MPI_Win win, int key)
{
    void *value = NULL;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    return found ? value : &deletions;
}

static void attributes(const struct window *window)
{
    static const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                                  MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_CREATE};
    MPI_Win win = window->win;
    bool is_dynamic = window->flavour == DYNAMIC;
    CHECK(attribute(win, MPI_WIN_BASE) == (is_dynamic ? MPI_BOTTOM : window->memory), "another base");
    CHECK_EQUAL(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), is_dynamic ? 0 : INTS * sizeof(int));
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_DISP_UNIT), is_dynamic ? 1 : sizeof(int));
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavors[window->flavour]);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, &handled);
    MPI_Win_set_attr(win, key, &handled);
    CHECK(attribute(win, key) == &handled, "another value");
    MPI_Win_delete_attr(win, key);
    CHECK(attribute(win, key) == &deletions, "it is still there");
    MPI_Win_set_attr(win, key, &handled);
    MPI_Win_free_keyval(&key);
}

static void descriptions(MPI_Win win)
{
    char text[MPI_MAX_OBJECT_NAME];
    int length, found, relation;
    MPI_Win_set_name(win, "pane");
    MPI_Win_get_name(win, text, &length);
    CHECK(strcmp(text, "pane") == 0 && length == 4, "%s", text);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "rar");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    length = sizeof text;
    MPI_Info_get_string(info, "accumulate_ordering", &length, text, &found);
    CHECK(found && strcmp(text, "rar") == 0, "%s", text);
    MPI_Info_free(&info);
    MPI_Group group, all;
    MPI_Win_get_group(win, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_compare(group, all, &relation);
    CHECK_EQUAL(relation, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    CHECK(MPI_Win_fromint(MPI_Win_toint(win)) == win, "another handle");
}

static void handlers(MPI_Win win)
{
    MPI_Errhandler handler;
    MPI_Win_get_errhandler(win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL, "another default");
    MPI_Errhandler_free(&handler);
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK_EQUAL(handled, MPI_ERR_OTHER);
}

/* A dynamic window may tell of a bad range only when the operation completes. */
static void check_refused(int error, int rank, MPI_Win win)
{
    int later = MPI_Win_flush(rank, win);
    CHECK_ERROR(error ? error : later, MPI_ERR_RMA_RANGE);
}

static void errors_write_nothing(struct window *window)
{
    static int ones[INTS];
    MPI_Win win = window->win;
    int rank = (world_rank + 1) % world_size, got = 7;
    MPI_Aint first = window_place(window, rank, 0), last = window_place(window, rank, INTS - 1);
    memset(ones, 1, sizeof ones);
    CHECK_ERROR(MPI_Put(ones, 1, MPI_INT, rank, first, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(rank, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(rank, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(-5, rank, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&window->win), MPI_ERR_RMA_SYNC);
    if (rank != world_rank)
        CHECK_ERROR(MPI_Put(ones, 1, MPI_INT, world_rank, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Put(ones, 1, MPI_INT, world_size, first, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Put(ones, 2, MPI_INT, rank, first, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_FLOAT, rank, first, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_INT, rank, first, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(ones, 0, MPI_FLOAT, rank, first, 0, MPI_INT, MPI_SUM, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_BYTE, rank, first, 1, MPI_BYTE, MPI_SUM, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(ones, 0, MPI_BYTE, rank, first, 0, MPI_BYTE, MPI_SUM, win), MPI_SUCCESS);
    check_refused(MPI_Put(ones, 2, MPI_INT, rank, last, 2, MPI_INT, win), rank, win);
    check_refused(MPI_Put(ones, INTS, MPI_INT, rank, window_place(window, rank, 1), INTS, MPI_INT, win), rank, win);
    check_refused(
        MPI_Put(ones, INTS / 2, MPI_INT, rank, window_place(window, rank, INTS / 2 + 1), INTS / 2, MPI_INT, win), rank,
        win);
    check_refused(MPI_Accumulate(ones, 2, MPI_INT, rank, last, 2, MPI_INT, MPI_SUM, win), rank, win);
    check_refused(MPI_Fetch_and_op(ones, &got, MPI_INT, rank, last + 1, MPI_SUM, win), rank, win);
    if (window->flavour != DYNAMIC)
        check_refused(MPI_Get(&got, 1, MPI_INT, rank, last + 1, 1, MPI_INT, win), rank, win);
    CHECK_ERROR(MPI_Win_unlock(rank, win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(got, 7);
    for (int i = 0; i < INTS; i++)
        CHECK_EQUAL(window->memory[i], 0);
    bool is_dynamic = window->flavour == DYNAMIC;
    CHECK_ERROR(MPI_Win_attach(win, window->memory + 1, 4), is_dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
    CHECK_ERROR(MPI_Win_detach(win, window->memory), is_dynamic ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR);
    CHECK_ERROR(MPI_Win_detach(win, window->memory), is_dynamic ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR);
}

/* Rank r of the host has r ints, and they follow each other. */
static void shared_memory(void)
{
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes, wide_unit;
    int rank, size, unit, *own, *first, *theirs;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank);
    MPI_Comm_size(host, &size);
    MPI_Win_allocate_shared_c(rank * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, host, &own, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int i = 0; i < rank; i++)
        own[i] = rank;
    MPI_Win_sync(win);
    MPI_Barrier(host);
    MPI_Win_sync(win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK_EQUAL(bytes, size > 1 ? sizeof(int) : 0);
    for (int other = 1; other < size; other++) {
        MPI_Win_shared_query_c(win, other, &bytes, &wide_unit, &theirs);
        CHECK_EQUAL(bytes, other * wide_unit);
        CHECK_EQUAL(theirs - first, other * (other - 1) / 2);
        CHECK_EQUAL(theirs[other - 1], other);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

/* MPI_PROC_NULL stands for the lowest rank that has memory, whether or not the caller can reach it. */
static void null_rank_is_the_same_for_all(void)
{
    char memory[2];
    void *lowest, *base;
    MPI_Aint lowest_bytes, bytes;
    MPI_Win win;
    MPI_Win_create(memory, world_rank ? 2 : 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, 0, &lowest_bytes, &(int){0}, &lowest);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &(int){0}, &base);
    CHECK(bytes == lowest_bytes && base == lowest, "it has %d bytes", (int)bytes);
    MPI_Win_free(&win);
}

/* Each rank has a unit of its own, and a displacement counts in the target's. */
static void units_are_the_targets(bool allocates)
{
    int own[2 * 64], *memory = own, rank = (world_rank + 1) % world_size, value = rank + 100;
    MPI_Aint unit = (world_rank % 64 + 1) * (MPI_Aint)sizeof(int);
    MPI_Win win;
    if (allocates)
        MPI_Win_allocate_c(2 * unit, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    else
        MPI_Win_create_c(own, 2 * unit, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, rank, 1, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(memory[world_rank % 64 + 1], world_rank + 100);
    MPI_Win_free(&win);
}

static void all_must_assert_noprecede(void)
{
    MPI_Win win;
    MPI_Win_create(&handled, sizeof handled, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (world_rank == 0)
        CHECK_ERROR(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_fence(0, win), world_size > 1 ? MPI_ERR_RMA_SYNC : MPI_SUCCESS);
    MPI_Win_free(&win);
}

int main(void)
{
    test_start();
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = window_open(flavour, INTS);
        attributes(&window);
        descriptions(window.win);
        handlers(window.win);
        errors_write_nothing(&window);
        window_close(&window);
        CHECK_EQUAL(deletions, 2 * (flavour + 1));
    }
    shared_memory();
    units_are_the_targets(false);
    units_are_the_targets(true);
    null_rank_is_the_same_for_all();
    if (!is_checked()) /* there every fence waits, so none gets ahead */
        all_must_assert_noprecede();
    return test_finish();
}
