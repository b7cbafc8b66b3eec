/* What is particular to one-sided communication with GPU memory; mpi/window_random.c has the ordinary operations.
 * ranks: 1 3
 */
#include "mirror.h"

enum { INTS = 300000, SHORT = 5, MEDIUM = 10000 }; /* one piece, several pieces, and with INTS a bulk transfer */
enum flavour { CREATED, DYNAMIC, MAPPED, FLAVOURS };
enum operation { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, OPERATIONS };
enum epoch { FENCE, START, LOCK, REQUEST, EPOCHS };

struct window {
    MPI_Win win;
    int *memory;
    struct mirror mirror;
    MPI_Aint start; /* of the last rank's memory */
};

static int last, exposed[INTS], values[INTS];

/* Only the last rank is a target. A mapped window is on the host. */
static struct window open_window(enum flavour flavour, enum memory_kind kind)
{
    struct window window = {.memory = exposed};
    if (flavour == MAPPED)
        MPI_Win_allocate(sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.win);
    memset(window.memory, 0, sizeof exposed);
    window.mirror = mirror_of(window.memory, sizeof exposed, flavour != MAPPED && world_rank == last ? kind : ON_HOST);
    if (flavour == CREATED)
        MPI_Win_create(window.mirror.address, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        MPI_Win_attach(window.win, window.mirror.address, sizeof exposed);
        MPI_Get_address(window.mirror.address, &window.start);
    }
    MPI_Bcast(&window.start, 1, MPI_AINT, last, MPI_COMM_WORLD);
    return window;
}

/* Leaves its contents in `exposed`, unless it is mapped. */
static void close_window(struct window *window)
{
    CHECK_ERROR(MPI_Win_free(&window->win), MPI_SUCCESS);
    mirror_close(window->mirror);
}

static long count_of(const char *counter)
{
    return is_standin() ? (long)cuda.standin_count(counter) : 0;
}

/* Tickets are drawn by both atomic calls, with each buffer of a kind of its own. */
static void atomics_are_atomic(enum flavour flavour)
{
    enum { ROUNDS = 20 };
    struct window window = open_window(flavour, ON_DEVICE + flavour);
    int origin = 1, compare = 0, result = -1, sums[2] = {0, 0}, all = ROUNDS * world_size;
    struct mirror mirrors[MEMORY_KINDS][3];
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        for (int i = 0; i < 3; i++)
            mirrors[kind][i] = mirror_on((int *[]){&origin, &compare, &result}[i], sizeof(int), kind, i);
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < ROUNDS; round++) {
        struct mirror from = mirrors[random_below(MEMORY_KINDS)][0], with = mirrors[random_below(MEMORY_KINDS)][1],
                      to = mirrors[random_below(MEMORY_KINDS)][2];
        origin = 1;
        mirror_push(from);
        MPI_Fetch_and_op(from.address, to.address, MPI_INT, last, window.start, MPI_SUM, window.win);
        MPI_Win_flush_local(last, window.win);
        mirror_pull(to);
        sums[0] += result;
        MPI_Fetch_and_op(NULL, to.address, MPI_INT, last, window.start + 4, MPI_NO_OP, window.win);
        MPI_Win_flush(last, window.win);
        mirror_pull(to);
        do {
            origin = (compare = result) + 1;
            mirror_push(from);
            mirror_push(with);
            MPI_Compare_and_swap(from.address, with.address, to.address, MPI_INT, last, window.start + 4, window.win);
            MPI_Win_flush(last, window.win);
            mirror_pull(to);
        } while (result != compare);
        sums[1] += result;
    }
    MPI_Win_unlock_all(window.win);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sums[0] == all * (all - 1) / 2 && sums[1] == sums[0], "flavour %d: %d and %d", flavour, sums[0], sums[1]);
    for (int i = 0; i < 3 * MEMORY_KINDS; i++)
        mirror_free(mirrors[i / 3][i % 3]);
    close_window(&window);
}

/* Sums that round show any change of order, with no flush between short and long ones. */
static void accumulates_keep_order_and_bits(void)
{
    enum { TERMS = 12 };
    static float terms[TERMS][MEDIUM], expected[MEDIUM];
    struct window window = open_window(CREATED, ON_DEVICE);
    for (int i = 0; i < TERMS * MEDIUM; i++)
        terms[i / MEDIUM][i % MEDIUM] = (float)(random_below(1 << 24) - (1 << 23)) / (float)(1 + random_below(9999));
    struct mirror mirror = mirror_of(terms, sizeof terms, ON_POOL);
    MPI_Win_fence(0, window.win);
    for (int term = 0; term < TERMS; term++) {
        int count = term % 3 ? MEDIUM : SHORT;
        if (world_rank == 0)
            MPI_Accumulate(term % 2 ? terms[term] : mirror_at(mirror, terms[term]), count, MPI_FLOAT, last, 0, count,
                           MPI_FLOAT, MPI_SUM, window.win);
        MPI_Reduce_local(terms[term], expected, count, MPI_FLOAT, MPI_SUM);
    }
    MPI_Win_fence(0, window.win);
    mirror_pull(window.mirror);
    CHECK(world_rank != last || memcmp(exposed, (void *)expected, sizeof expected) == 0, "the sums differ");
    mirror_free(mirror);
    close_window(&window);
}

/* The target does not call MPI until the last value is on its device. */
static void targets_need_not_call(enum flavour flavour)
{
    struct window window = open_window(flavour, ON_DEVICE);
    if (world_rank == 0) {
        for (int i = 0; i < INTS; i++)
            values[i] = i;
        MPI_Win_lock(MPI_LOCK_SHARED, last, 0, window.win);
        MPI_Put(values, INTS, MPI_INT, last, window.start, INTS, MPI_INT, window.win);
        MPI_Win_flush(last, window.win);
        MPI_Accumulate(&values[1], 1, MPI_INT, last, window.start, 1, MPI_INT, MPI_SUM, window.win);
        MPI_Win_unlock(last, window.win);
    }
    while (world_rank == last && exposed[0] != 1) {
        sleep_microseconds(1000);
        mirror_pull_part(window.mirror, exposed, sizeof(int));
    }
    mirror_pull(window.mirror);
    for (int i = 1; world_rank == last && i < INTS; i++)
        CHECK_EQUAL(exposed[i], i);
    close_window(&window);
}

/* `request` may be null. */
static int issue(enum operation operation, void *buffer, int count, MPI_Datatype type, const struct window *window,
                 MPI_Request *request)
{
#define TARGET last, window->start, count, type
#define IN_FORM(plain, with_request, ...) \
    (request ? MPI_##with_request(__VA_ARGS__, window->win, request) : MPI_##plain(__VA_ARGS__, window->win))
    static const int zero;
    switch (operation) {
    case PUT:
        return IN_FORM(Put, Rput, buffer, count, type, TARGET);
    case GET:
        return IN_FORM(Get, Rget, buffer, count, type, TARGET);
    case ACCUMULATE:
        return IN_FORM(Accumulate, Raccumulate, buffer, count, type, TARGET, MPI_SUM);
    case GET_ACCUMULATE:
        return IN_FORM(Get_accumulate, Rget_accumulate, NULL, 0, type, buffer, count, type, TARGET, MPI_NO_OP);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(&zero, buffer, type, last, window->start, MPI_SUM, window->win);
    default:
        return MPI_Compare_and_swap(&zero, buffer, &values[1], type, last, window->start, window->win);
    }
}

/* Each rank copies at most a few times for each 12 KiB, and not for each of the thousands of runs. Within a host, a
 * long run goes straight from device to device. */
static void copies_are_few(enum flavour flavour)
{
    struct window window = open_window(flavour, ON_DEVICE);
    struct mirror mirror = mirror_of(values, sizeof values, ON_DEVICE);
    bool has_ipc = is_on_one_host() && !getenv("TUTTI_TRANSPORTS") && is_standin() && flavour != MAPPED;
    MPI_Datatype column;
    MPI_Type_vector(INTS / 3, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win_fence(0, window.win);
    for (int is_strided = 0; is_strided < 2; is_strided++)
        for (enum operation operation = PUT; operation <= GET_ACCUMULATE; operation++) {
            long direct = count_of("bytes between devices");
            long copies = count_of("copies"), pieces = sizeof exposed / (is_strided ? 3 : 1) / 12288 + 1;
            MPI_Barrier(MPI_COMM_WORLD);
            if (world_rank == 0)
                issue(operation, mirror.address, is_strided ? 1 : INTS, is_strided ? column : MPI_INT, &window, NULL);
            MPI_Win_fence(0, window.win);
            copies = count_of("copies") - copies;
            bool has_pieces = world_rank == last && flavour != MAPPED && (is_strided || operation > GET);
            CHECK(copies <= 12 + (has_pieces ? 2 * pieces : 0), "%ld in flavour %d, operation %d", copies, flavour,
                  operation);
            direct = count_of("bytes between devices") - direct;
            MPI_Allreduce(MPI_IN_PLACE, &direct, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
            if (has_ipc && !is_strided && operation <= GET)
                CHECK_EQUAL(direct, sizeof exposed);
        }
    MPI_Type_free(&column);
    mirror_free(mirror);
    close_window(&window);
}

/* One operation reaches regions of all kinds, but not a device's memory that is not attached. */
static void regions_differ_in_kind(void)
{
    enum { EACH = 100, ALL = MEMORY_KINDS * EACH };
    static int memory[MEMORY_KINDS][EACH], got[ALL];
    struct mirror mirrors[MEMORY_KINDS], detached = mirror_of(exposed, sizeof exposed, ON_DEVICE);
    MPI_Aint starts[MEMORY_KINDS], outside;
    MPI_Datatype all, pair;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        mirrors[kind] = mirror_on(memory[kind], sizeof memory[kind], kind, kind);
        MPI_Win_attach(win, mirrors[kind].address, 6); /* an int lies in two regions */
        MPI_Win_attach(win, (char *)mirrors[kind].address + 6, sizeof memory[kind] - 6);
        MPI_Get_address(mirrors[kind].address, &starts[kind]);
    }
    MPI_Type_create_hindexed_block(MEMORY_KINDS, EACH, starts, MPI_INT, &all);
    MPI_Type_create_hvector(2, EACH, MPI_Aint_diff(starts[ON_HOST], starts[ON_DEVICE]), MPI_INT, &pair);
    MPI_Type_commit(&all);
    MPI_Type_commit(&pair);
    for (int i = 0; i < ALL; i++)
        values[i] = i;
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(values, ALL, MPI_INT, 0, 0, 1, all, MPI_REPLACE, win);
    MPI_Get_accumulate(values, 2 * EACH, MPI_INT, got, 2 * EACH, MPI_INT, 0, starts[ON_DEVICE], 1, pair, MPI_SUM, win);
    CHECK_ERROR(MPI_Win_flush(0, win), MPI_SUCCESS);
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        mirror_pull(mirrors[kind]);
        for (int i = 0; i < EACH; i++)
            CHECK_EQUAL(memory[kind][i], kind * EACH + i + (kind == ON_DEVICE ? i : kind == ON_HOST ? EACH + i : 0));
    }
    for (int i = 0; i < EACH; i++)
        CHECK(got[i] == ON_DEVICE * EACH + i && got[EACH + i] == i, "%d and %d at %d", got[i], got[EACH + i], i);

    MPI_Win_attach(win, detached.address, sizeof exposed);
    MPI_Win_detach(win, detached.address);
    MPI_Get_address(detached.address, &outside);
    for (int i = 0; i < 4; i++) {
        int count = i % 2 ? INTS : SHORT;
        (i < 2 ? MPI_Get(values, count, MPI_INT, 0, outside, count, MPI_INT, win)
               : MPI_Put(values, count, MPI_INT, 0, outside, count, MPI_INT, win));
        CHECK_ERROR(MPI_Win_flush(0, win), MPI_ERR_RMA_RANGE);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Type_free(&all);
    MPI_Type_free(&pair);
    mirror_free(detached);
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        mirror_free(mirrors[kind]);
}

static void device_memory_is_not_shown(void)
{
    struct window window = open_window(CREATED, ON_DEVICE);
    MPI_Aint size;
    int unit, found, *model;
    void *base;
    MPI_Win_shared_query(window.win, last, &size, &unit, &base);
    CHECK(size == 0 && !base, "%ld bytes at %p", (long)size, base);
    MPI_Win_get_attr(window.win, MPI_WIN_BASE, &base, &found);
    MPI_Win_get_attr(window.win, MPI_WIN_MODEL, &model, &found);
    CHECK(base == window.mirror.address && *model == MPI_WIN_UNIFIED, "base %p, model %d", base, *model);
    close_window(&window);
}

static int errors_raised;

static void on_error(MPI_Win *win, int *code, ...)
{
    char text[MPI_MAX_ERROR_STRING];
    (void)win;
    MPI_Error_string(*code, text, &(int){0});
    CHECK(strstr(text, "cuMemcpyAsync"), "%s", text);
    errors_raised++;
}

/* By rank 0 on the last. */
static void one_epoch(enum epoch epoch, enum operation operation, void *buffer, int count, const struct window *window)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Group all;
    MPI_Win_get_group(window->win, &all);
    if (epoch == START)
        MPI_Win_post(all, 0, window->win);
    epoch == FENCE   ? MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win)
    : epoch == START ? MPI_Win_start(all, 0, window->win)
                     : MPI_Win_lock(MPI_LOCK_SHARED, last, 0, window->win);
    if (world_rank == 0)
        issue(operation, buffer, count, MPI_INT, window, epoch == REQUEST ? &request : NULL);
    bool promises_result = request != MPI_REQUEST_NULL && (operation == GET || operation == GET_ACCUMULATE);
    int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    epoch == FENCE   ? MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win)
    : epoch == START ? MPI_Win_complete(window->win)
                     : MPI_Win_unlock(last, window->win);
    CHECK(!promises_result || !error == !errors_raised, "the request has not failed with its operation");
    if (epoch == START)
        MPI_Win_wait(window->win);
    MPI_Group_free(&all);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The origin hears of an error at either end, and the target of a write that it has missed. None outlasts its epoch. */
static void errors_name_the_call(enum flavour flavour, bool at_target)
{
    struct window window = open_window(flavour, at_target ? ON_DEVICE : ON_HOST);
    struct mirror mirror = mirror_of(values, sizeof values, at_target ? ON_HOST : ON_DEVICE);
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(window.win, handler);
    for (int i = 0; i < OPERATIONS * EPOCHS * 3; i++) {
        enum operation operation = i % OPERATIONS;
        enum epoch epoch = i / OPERATIONS % EPOCHS;
        int count = (int[]){SHORT, MEDIUM, 4 * MEDIUM}[i / OPERATIONS / EPOCHS];
        bool misses = at_target && epoch < LOCK && operation != GET && operation != GET_ACCUMULATE;
        bool may_miss = !at_target && epoch < LOCK && operation == PUT && count > MEDIUM && world_rank;
        misses |= may_miss && flavour != MAPPED; /* which is only mapped within a host */
        for (int fails = 1; fails >= 0; fails--) {
            errors_raised = 0;
            cuda.standin_fail("cuMemcpyAsync", CUDA_ERROR_INVALID_VALUE, 0,
                              fails && world_rank == (at_target ? last : 0));
            MPI_Barrier(MPI_COMM_WORLD);
            one_epoch(epoch, operation, mirror.address, count, &window);
            bool hears = fails && (world_rank == 0 || (world_rank == last && misses));
            CHECK(hears ? errors_raised : !errors_raised || (fails && may_miss),
                  "%d in flavour %d, epoch %d, operation %d of %d, at the target %d", errors_raised, flavour, epoch,
                  operation, count, at_target);
        }
    }
    MPI_Errhandler_free(&handler);
    mirror_free(mirror);
    close_window(&window);
}

int main(void)
{
    test_start();
    last = world_size - 1;
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        atomics_are_atomic(flavour);
        copies_are_few(flavour);
        if (flavour != MAPPED)
            targets_need_not_call(flavour);
        for (int at_target = 0; is_standin() && at_target <= (flavour != MAPPED); at_target++)
            errors_name_the_call(flavour, at_target);
    }
    accumulates_keep_order_and_bits();
    regions_differ_in_kind();
    device_memory_is_not_shown();
    return test_finish();
}
