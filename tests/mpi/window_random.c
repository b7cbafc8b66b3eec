/* Random one-sided operations, with derived types at both ends, agree with plain loops over arrays: in every flavour of
 * window, kind of epoch and form of call. All ranks draw the same operations, and so each can model every window.
 * ranks: 1 2 3
 * gpu: 2
 */
#include "windows.h"

enum { AREA = 16000, MOST = 5000 }; /* each origin has an area of ints in each window */
enum epoch { FENCE, START, LOCK, LOCK_ALL, EPOCHS };
enum kind { PUT, GET, ACCUMULATE, GET_ACCUMULATE, KINDS };
enum form { PLAIN, LARGE, REQUEST, LARGE_REQUEST };

struct shape {
    MPI_Datatype type;
    int count, places[MOST];
};

static struct operation {
    enum kind kind;
    enum form form;
    MPI_Op op;
    int rank, start;
    struct shape origin, target, result;
} drawn;

/* A type for `ints` ints, at distinct places below 3 * ints. */
static void draw_shape(struct shape *shape, int ints)
{
    int style = random_below(5), block = 1 + random_below(5), *places = shape->places;
    while (ints % block)
        block--;
    for (int i = 0; i < ints; i++)
        places[i] = style == 0   ? i
                    : style == 1 ? i / block * 2 * block + i % block
                    : style == 2 ? 3 * i
                    : style == 3 ? ints - 1 - i
                                 : 3 * i + random_below(3);
    for (int i = 1; style == 4 && i < ints; i++) {
        int other = random_below(i + 1), place = places[i];
        places[i] = places[other];
        places[other] = place;
    }
    shape->count = style == 0 || style == 2 ? ints : 1;
    if (style == 0)
        MPI_Type_dup(MPI_INT, &shape->type);
    else if (style == 1)
        MPI_Type_vector(ints / block, block, 2 * block, MPI_INT, &shape->type);
    else if (style == 2)
        MPI_Type_create_resized(MPI_INT, 0, 3 * sizeof(int), &shape->type);
    else
        MPI_Type_create_indexed_block(ints, 1, places, MPI_INT, &shape->type);
    MPI_Type_commit(&shape->type);
}

#define IN_FORM(plain, with_request, ...)                               \
    (drawn.form == PLAIN     ? MPI_##plain(__VA_ARGS__)                 \
     : drawn.form == LARGE   ? MPI_##plain##_c(__VA_ARGS__)             \
     : drawn.form == REQUEST ? MPI_##with_request(__VA_ARGS__, request) \
                             : MPI_##with_request##_c(__VA_ARGS__, request))

static void issue(const struct window *window, const int *source, int *result, MPI_Request *request)
{
    const struct shape *from = &drawn.origin, *at = &drawn.target, *to = &drawn.result;
    MPI_Aint place = window_place(window, drawn.rank, drawn.start);
    if (drawn.kind == PUT)
        IN_FORM(Put, Rput, source, from->count, from->type, drawn.rank, place, at->count, at->type, window->win);
    else if (drawn.kind == GET)
        IN_FORM(Get, Rget, result, to->count, to->type, drawn.rank, place, at->count, at->type, window->win);
    else if (drawn.kind == ACCUMULATE)
        IN_FORM(Accumulate, Raccumulate, source, from->count, from->type, drawn.rank, place, at->count, at->type,
                drawn.op, window->win);
    else
        IN_FORM(Get_accumulate, Rget_accumulate, source, from->count, from->type, result, to->count, to->type,
                drawn.rank, place, at->count, at->type, drawn.op, window->win);
}

static void model(int ints, int *memory, const int *source, int *result)
{
    MPI_Op op = drawn.kind == PUT ? MPI_REPLACE : drawn.kind == GET ? MPI_NO_OP : drawn.op;
    for (int i = 0; i < ints; i++) {
        int *cell = &memory[drawn.start + drawn.target.places[i]], value = source[drawn.origin.places[i]];
        if (result && (drawn.kind == GET || drawn.kind == GET_ACCUMULATE))
            result[drawn.result.places[i]] = *cell;
        if (op == MPI_SUM)
            *cell += value;
        else if (op == MPI_BXOR)
            *cell ^= value;
        else if (op == MPI_REPLACE || (op == MPI_MAX && value > *cell))
            *cell = value;
    }
}

static void open_epoch(enum epoch epoch, MPI_Group all, MPI_Win win)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (epoch == START) {
        MPI_Win_post(all, 0, win);
        MPI_Win_start(all, 0, win);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        if (epoch == LOCK_ALL)
            MPI_Win_lock_all(0, win);
    }
}

static void close_epoch(enum epoch epoch, int rank, MPI_Win win)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (epoch == START) {
        MPI_Win_complete(win);
        for (int done = rank % 2 && MPI_Win_wait(win) == MPI_SUCCESS; !done;)
            MPI_Win_test(win, &done);
    } else {
        epoch == LOCK ? MPI_Win_unlock(rank, win) : MPI_Win_unlock_all(win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* One operation by each rank. */
static void one_epoch(const struct window *window, enum epoch epoch, MPI_Group all, int *models)
{
    static int source[AREA], result[AREA], expected[AREA];
    int own_target = 0, ints_each = world_size * AREA;
    for (int i = 0; i < AREA; i++) {
        source[i] = random_below(1000);
        result[i] = expected[i] = -1;
    }
    struct mirror from = mirror_any(source, sizeof source), to = mirror_any(result, sizeof result);
    open_epoch(epoch, all, window->win);
    for (int origin = 0; origin < world_size; origin++) {
        int ints = random_below(random_below(2) ? 12 : MOST);
        drawn.kind = random_below(KINDS);
        drawn.form = random_below(epoch < LOCK ? 2 : 4);
        drawn.op = (MPI_Op[]){MPI_SUM, MPI_BXOR, MPI_MAX, MPI_REPLACE,
                              MPI_NO_OP}[random_below(4 + (drawn.kind == GET_ACCUMULATE))];
        drawn.rank = random_below(world_size);
        drawn.start = origin * AREA + random_below(AREA - 3 * ints);
        draw_shape(&drawn.origin, ints);
        draw_shape(&drawn.target, ints);
        draw_shape(&drawn.result, ints);
        model(ints, models + drawn.rank * ints_each, source, origin == world_rank ? expected : NULL);
        MPI_Request request = MPI_REQUEST_NULL;
        if (origin == world_rank) {
            own_target = drawn.rank;
            if (epoch == LOCK)
                MPI_Win_lock(ints % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, drawn.rank, 0, window->win);
            issue(window, from.address, to.address, &request);
        }
        MPI_Type_free(&drawn.origin.type);
        MPI_Type_free(&drawn.target.type);
        MPI_Type_free(&drawn.result.type);
        if (request != MPI_REQUEST_NULL) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            mirror_pull(to);
            CHECK(memcmp(result, expected, sizeof result) == 0, "a request ended before its result had come");
        }
    }
    close_epoch(epoch, own_target, window->win);
    mirror_free(from);
    mirror_close(to);
    mirror_pull(window->mirror);
    CHECK(memcmp(result, expected, sizeof result) == 0, "flavour %d, epoch %d", window->flavour, epoch);
    CHECK(memcmp(window->memory, models + world_rank * ints_each, ints_each * sizeof(int)) == 0, "flavour %d, epoch %d",
          window->flavour, epoch);
}

/* Ints that a rank puts to its right neighbour, and gets from its left one, in several parts of any length. */
static void long_transfers(enum flavour flavour, MPI_Group all)
{
    enum { PARTS = 3, LONGEST = 60000, INTS = PARTS * LONGEST };
    static int source[2 * INTS], result[2 * INTS];
    struct window window = window_open(flavour, 2 * INTS);
    int right = (world_rank + 1) % world_size, left = (world_rank + world_size - 1) % world_size;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < scaled(2 * EPOCHS); round++) {
        enum epoch epoch = round % EPOCHS;
        int ints = 1 + random_below(LONGEST), step = 1 + random_below(2), shift = round * 1000;
        bool has_requests = epoch >= LOCK && random_below(2);
        MPI_Datatype type = step == 2 ? spaced : MPI_INT;
        MPI_Request requests[2 * PARTS];
        for (int i = 0; i < PARTS * ints; i++)
            window.memory[INTS + i] = -(source[i * step] = i * world_size + world_rank + shift);
        size_t bytes = sizeof(int) * PARTS * ints;
        struct mirror sent = mirror_any(source, bytes * step), got = mirror_any(result, bytes * step);
        mirror_push_part(window.mirror, window.memory + INTS, bytes);
        open_epoch(epoch, all, window.win);
        if (epoch == LOCK)
            MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window.win);
        for (int part = 0, at = 0; part < PARTS; part++, at += ints) {
            MPI_Aint to = window_place(&window, right, at), from = window_place(&window, right, INTS + at);
            MPI_Request *request = &requests[part];
            drawn.form = has_requests ? REQUEST : PLAIN;
            IN_FORM(Put, Rput, mirror_at(sent, source + at * step), ints, type, right, to, ints, MPI_INT, window.win);
            request += PARTS;
            IN_FORM(Get, Rget, mirror_at(got, result + at * step), ints, type, right, from, ints, MPI_INT, window.win);
        }
        if (has_requests)
            MPI_Waitall(2 * PARTS, requests, MPI_STATUSES_IGNORE);
        else if (epoch == LOCK_ALL)
            MPI_Win_flush_local_all(window.win);
        else
            close_epoch(epoch, right, window.win);
        mirror_close(got);
        for (int i = 0; i < PARTS * ints; i++) {
            source[i * step] = 0;
            CHECK_EQUAL(result[i * step], -(i * world_size + right + shift));
        }
        mirror_push(sent);
        if (has_requests || epoch == LOCK_ALL)
            close_epoch(epoch, right, window.win);
        mirror_free(sent);
        mirror_pull_part(window.mirror, window.memory, bytes);
        for (int i = 0; i < PARTS * ints; i++)
            CHECK_EQUAL(window.memory[i], i * world_size + left + shift);
    }
    MPI_Type_free(&spaced);
    window_close(&window);
}

/* In each epoch, a rank adds to one rank's sum, and gets another's from the epoch before. Owners look at both sums and
 * change them between epochs, and some are late. Nothing but the fences keeps the ranks in step. */
static void fences_separate_epochs(enum flavour flavour)
{
    static const int one = 1;
    struct window window = window_open(flavour, 2);
    int *sums = test_allocate(2 * sizeof(int) * world_size);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window.win);
    for (int round = 0, now = 0; round < scaled(150); round++, now = !now) {
        int got = 0, expected = 0, late = random_below(4 * world_size), pauses = random_below(3);
        for (int origin = 0; origin < world_size; origin++) {
            int to = random_below(world_size), from = random_below(2 * world_size), times = random_below(3);
            if (round % 50 == 7 && origin == 0)
                times = 10000; /* more than a target keeps before it has left its fence */
            sums[2 * to + now] += times;
            while (origin == world_rank && times--)
                MPI_Accumulate(&one, 1, MPI_INT, to, window_place(&window, to, now), 1, MPI_INT, MPI_SUM, window.win);
            if (origin == world_rank && from < world_size) {
                expected = sums[2 * from + !now];
                MPI_Get(&got, 1, MPI_INT, from, window_place(&window, from, !now), 1, MPI_INT, window.win);
            }
        }
        MPI_Win_fence(pauses ? MPI_MODE_NOSUCCEED : 0, window.win);
        mirror_pull(window.mirror);
        CHECK_EQUAL(got, expected);
        CHECK_EQUAL(window.memory[now], sums[2 * world_rank + now]);
        for (int pause = 0; pause < pauses; pause++) {
            double end = MPI_Wtime() + 2e-4;
            while (late == world_rank && MPI_Wtime() < end)
                MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
            mirror_pull(window.mirror);
            for (int i = 0; i < 2; i++)
                CHECK_EQUAL(window.memory[i]--, sums[2 * world_rank + i]);
            mirror_push(window.mirror);
            for (int i = 0; i < 2 * world_size; i++)
                sums[i]--;
            MPI_Win_fence(MPI_MODE_NOPRECEDE, window.win);
        }
    }
    free(sums);
    window_close(&window);
}

/* Each byte's owner is the start of its region plus one. A put succeeds if all its bytes have one. */
static void regions_come_and_go(void)
{
    enum { BYTES = 600 };
    static char memory[BYTES], source[BYTES];
    static int owners[BYTES], empties[BYTES];
    MPI_Win win;
    MPI_Aint base;
    MPI_Get_address(memory, &base);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < scaled(6000); round++) {
        int length = random_below(6), at = random_below(BYTES - 6), owned = 0, covered = 0, action = random_below(4);
        for (int i = at; i < at + length; i++)
            owned += owners[i] != 0, covered += i > at && empties[i];
        if (action == 0) {
            bool fits = length ? !owned && !covered : !owners[at] || owners[at] == at + 1;
            CHECK_ERROR(MPI_Win_attach(win, memory + at, length), fits ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH);
            empties[at] += fits && !length;
            for (int i = at; fits && i < at + length; i++)
                owners[i] = at + 1;
        } else if (action == 1) {
            CHECK_ERROR(MPI_Win_detach(win, memory + at),
                        empties[at] || owners[at] == at + 1 ? MPI_SUCCESS : MPI_ERR_BASE);
            for (int i = at; !empties[at] && owners[i] == at + 1; i++)
                owners[i] = 0;
            empties[at] -= empties[at] > 0;
        } else {
            MPI_Put(source, length, MPI_BYTE, 0, MPI_Aint_add(base, at), length, MPI_BYTE, win);
            CHECK_ERROR(MPI_Win_flush(0, win), owned == length ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

int main(void)
{
    MPI_Group all;
    test_start();
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = window_open(flavour, world_size * AREA);
        int *models = test_allocate(sizeof(int) * world_size * world_size * AREA);
        for (int round = 0; round < scaled(80); round++)
            one_epoch(&window, random_below(EPOCHS), all, models);
        free(models);
        window_close(&window);
        long_transfers(flavour, all);
        fences_separate_epochs(flavour);
    }
    regions_come_and_go();
    MPI_Group_free(&all);
    return test_finish();
}
