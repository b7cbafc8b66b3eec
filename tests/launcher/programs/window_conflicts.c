/* Rounds of two random accesses, each round in its own slice of a window and from call sites of
 * its own. The target prints whether checking mode must report it, by comparing byte by byte, and where it starts. */
#include "../../mpi/windows.h"

enum { ROUNDS = 80, WINDOW_ROUNDS = 8, SLICE_INTS = 16, FLAG = SLICE_INTS - 1, RANKS = 3 };
enum kind { PUT, GET, SUM, SUM_OF_FLOATS, SUM_ASKEW, READ_ATOMICALLY, STORE, SEND, KINDS };
enum epoch { FENCE, POST, SHARED_LOCK, LOCK_ALL, EXCLUSIVE_LOCK, EPOCHS };
enum order { NOTHING, LOCAL_FLUSH, BARRIER_ONLY, NEW_EPOCH, FLUSH, MESSAGE, RELAY, POLLED_FLAG, ORDERS };

struct action {
    enum kind kind;
    int rank, first, count, stride;
};

struct round {
    enum epoch epoch;
    enum order order;
    enum { STORE_FIRST, STORE_FIRST_AND_TELL, STORE_LAST, TIMINGS } timing;
    int target, at;
    struct action actions[2];
};

static volatile int site_used;
static struct window window;
static int ones[4] = {1, 1, 1, 1}, results[2][4];

#define SITE(n)                                                                                                   \
    case n:                                                                                                       \
        if (kind == PUT)                                                                                          \
            MPI_Put(ones, count, basic, target, place, 1, type, window.win);                                      \
        else if (kind == GET)                                                                                     \
            MPI_Get(result, count, basic, target, place, 1, type, window.win);                                    \
        else if (kind == SEND)                                                                                    \
            MPI_Bcast(window.memory + place, 1, type, 0, MPI_COMM_SELF);                                          \
        else                                                                                                      \
            MPI_Get_accumulate(ones, count, basic, result, count, basic, target, place, 1, type, op, window.win); \
        site_used = n;                                                                                            \
        break;
#define SITES_4(n) SITE(n) SITE(n + 1) SITE(n + 2) SITE(n + 3)
#define SITES_16(n) SITES_4(n) SITES_4(n + 4) SITES_4(n + 8) SITES_4(n + 12)

/* So that the calls stay apart. */
#ifdef __clang__
#define UNOPTIMIZED __attribute__((optnone))
#else
#define UNOPTIMIZED __attribute__((optimize(0)))
#endif

/* NOLINTNEXTLINE(readability-function-size): a case for each round */
static UNOPTIMIZED void call_from(int site, enum kind kind, int count, MPI_Datatype basic, int target, MPI_Aint place,
                                  MPI_Datatype type, int *result)
{
    MPI_Op op = kind == READ_ATOMICALLY ? MPI_NO_OP : MPI_SUM;
    switch (site) {
        SITES_16(0) SITES_16(16) SITES_16(32) SITES_16(48) SITES_16(64) default : abort();
    }
}

static void act(const struct round *round, int which)
{
    struct action action = round->actions[which];
    int index = round->at + action.first;
    MPI_Datatype basic = action.kind == SUM_OF_FLOATS ? MPI_FLOAT : MPI_INT, type;
    MPI_Aint places[4];
    if (action.rank != world_rank)
        return;
    for (int i = 0; i < action.count; i++) {
        places[i] = 4 * i * action.stride + 2 * (action.kind == SUM_ASKEW);
        if (action.kind == STORE)
            window.memory[index + i * action.stride] = 0x55555555;
    }
    MPI_Type_create_hindexed_block(action.count, 1, places, basic, &type);
    MPI_Type_commit(&type);
    if (action.kind != STORE)
        call_from(round->at / SLICE_INTS, action.kind, action.count, basic, round->target,
                  action.kind == SEND ? index : window_place(&window, round->target, index), type, results[which]);
    MPI_Type_free(&type);
}

static void open_epoch(const struct round *round, MPI_Group everyone, MPI_Group target)
{
    if (round->epoch == POST && world_rank == round->target)
        MPI_Win_post(everyone, 0, window.win);
    if (round->epoch == POST)
        MPI_Win_start(target, 0, window.win);
    else if (round->epoch == FENCE)
        MPI_Win_fence(0, window.win);
    else if (round->epoch == LOCK_ALL)
        MPI_Win_lock_all(0, window.win);
    else
        MPI_Win_lock(round->epoch == SHARED_LOCK ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, round->target, 0, window.win);
}

static void close_epoch(const struct round *round)
{
    if (round->epoch == POST)
        MPI_Win_complete(window.win);
    else if (round->epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    else if (round->epoch == LOCK_ALL)
        MPI_Win_unlock_all(window.win);
    else
        MPI_Win_unlock(round->target, window.win);
    if (round->epoch == POST && world_rank == round->target)
        MPI_Win_wait(window.win);
}

static void pass(int from, int to)
{
    if (from != to && world_rank == from)
        MPI_Send(NULL, 0, MPI_INT, to, 0, MPI_COMM_WORLD);
    if (from != to && world_rank == to)
        MPI_Recv(NULL, 0, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pass_by_flag(const struct round *round, int from, int to)
{
    MPI_Aint flag = window_place(&window, round->target, round->at + FLAG);
    if (world_rank == from)
        MPI_Accumulate(ones, 1, MPI_INT, round->target, flag, 1, MPI_INT, MPI_REPLACE, window.win);
    for (int seen = 0; world_rank == to && !seen;) {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, round->target, flag, MPI_NO_OP, window.win);
        MPI_Win_flush_local(round->target, window.win);
    }
    if (world_rank == from)
        MPI_Win_flush(round->target, window.win);
}

/* A store at the very moment of an operation cannot be seen, so a file or a message keeps them apart. */
static void store_and_operate(const struct round *round)
{
    int origin = round->actions[0].rank;
    char name[32];
    (void)snprintf(name, sizeof name, "stored-%d", round->at);
    act(round, round->timing != STORE_LAST);
    if (round->timing == STORE_LAST)
        pass(origin, round->target);
    else if (round->timing == STORE_FIRST_AND_TELL)
        pass(round->target, origin);
    else if (world_rank == round->target)
        CHECK_EQUAL(symlink("done", name), 0);
    while (round->timing == STORE_FIRST && world_rank == origin && unlink(name) != 0)
        sleep_microseconds(100);
    act(round, round->timing == STORE_LAST);
}

static void act_in_order(const struct round *round, MPI_Group everyone, MPI_Group target)
{
    int first = round->actions[0].rank, second = round->actions[1].rank;
    act(round, 0);
    if (round->order >= FLUSH && world_rank == first)
        MPI_Win_flush(round->target, window.win);
    if (round->order == LOCAL_FLUSH && world_rank == first)
        MPI_Win_flush_local(round->target, window.win);
    if (round->order == NEW_EPOCH)
        close_epoch(round);
    if (round->order == NEW_EPOCH || round->order == BARRIER_ONLY)
        MPI_Barrier(MPI_COMM_WORLD);
    if (round->order == NEW_EPOCH)
        open_epoch(round, everyone, target);
    if (round->order == MESSAGE || round->order == RELAY) {
        int relay = round->order == RELAY ? (first + 1) % RANKS : first;
        pass(first, relay);
        pass(relay, second);
    }
    if (round->order == POLLED_FLAG)
        pass_by_flag(round, first, second);
    act(round, 1);
}

static void play(const struct round *round)
{
    MPI_Group everyone, target;
    MPI_Win_get_group(window.win, &everyone);
    MPI_Group_incl(everyone, 1, &round->target, &target);
    MPI_Barrier(MPI_COMM_WORLD);
    open_epoch(round, everyone, target);
    if (round->actions[1].kind == STORE && round->order == NOTHING)
        store_and_operate(round);
    else
        act_in_order(round, everyone, target);
    close_epoch(round);
    MPI_Group_free(&everyone);
    MPI_Group_free(&target);
}

static uint64_t bytes_of(struct action action)
{
    uint64_t bytes = 0;
    for (int i = 0; i < action.count; i++)
        bytes |= (uint64_t)15 << (4 * (action.first + i * action.stride) + 2 * (action.kind == SUM_ASKEW));
    return bytes;
}

static bool is_atomic(enum kind kind)
{
    return kind >= SUM && kind <= READ_ATOMICALLY;
}

static bool only_reads(enum kind kind)
{
    return kind == GET || kind == READ_ATOMICALLY || kind == SEND;
}

static bool has_conflict(const struct round *round)
{
    struct action one = round->actions[0], other = round->actions[1];
    if (!(bytes_of(one) & bytes_of(other)) || (only_reads(one.kind) && only_reads(other.kind)))
        return false;
    if (is_atomic(one.kind) && is_atomic(other.kind) &&
        (one.kind == READ_ATOMICALLY ? SUM : one.kind) == (other.kind == READ_ATOMICALLY ? SUM : other.kind))
        return false;
    if ((one.rank != other.rank && round->epoch == EXCLUSIVE_LOCK) ||
        (other.kind == STORE && round->timing == STORE_FIRST_AND_TELL))
        return false;
    if (one.rank != other.rank && (round->order == FLUSH || round->order == LOCAL_FLUSH))
        return true;
    return round->order == LOCAL_FLUSH ? one.kind == PUT : round->order < NEW_EPOCH;
}

/* Whether it is a mistake at any timing. Otherwise a note will do. */
static bool is_certain(const struct round *round)
{
    return round->epoch <= POST || round->actions[0].rank == round->actions[1].rank;
}

static struct round draw_round(int number)
{
    struct round round = {.at = number * SLICE_INTS};
    round.epoch = (enum epoch)random_below(EPOCHS);
    round.target = random_below(RANKS);
    round.timing = random_below(TIMINGS);
    for (struct action *action = round.actions; action < round.actions + 2; action++) {
        action->kind = (enum kind)(random_below(2) ? random_below(2) : random_below(STORE));
        action->rank = random_below(RANKS);
        action->first = random_below(2);
        action->count = 1 + random_below(4);
        action->stride = 1 + random_below(2);
    }
    if (round.epoch == SHARED_LOCK || round.epoch == LOCK_ALL)
        round.order = (enum order)random_below(ORDERS);
    else
        round.order = random_below(4) ? NOTHING : NEW_EPOCH;
    /* The target's own accesses are sure to show only in active epochs. */
    if (round.epoch <= POST && window.flavour != DYNAMIC && !random_below(2)) {
        round.actions[0].rank = (round.target + 1) % RANKS;
        round.actions[1].rank = round.target;
        round.actions[1].kind = random_below(3) ? STORE : SEND;
        round.actions[0].stride = round.actions[1].stride = 1;
    }
    return round;
}

int main(void)
{
    test_start();
    CHECK_EQUAL(world_size, RANKS);
    for (int number = 0; number < ROUNDS; number++) {
        if (number % WINDOW_ROUNDS == 0)
            window = window_open((enum flavour)(number / WINDOW_ROUNDS % FLAVOURS), ROUNDS * SLICE_INTS);
        struct round round = draw_round(number);
        play(&round);
        if (world_rank == round.target)
            printf("%s %d %llu epoch %d order %d target %d, kind %d from %d, kind %d from %d\n",
                   !has_conflict(&round) ? "none"
                   : is_certain(&round)  ? "mistake"
                                         : "conflict",
                   number, (window.starts ? (unsigned long long)window.starts[world_rank] : 0) + 4ULL * round.at,
                   round.epoch, round.order, round.target, round.actions[0].kind, round.actions[0].rank,
                   round.actions[1].kind, round.actions[1].rank);
        if ((number + 1) % WINDOW_ROUNDS == 0)
            window_close(&window);
    }
    return test_finish();
}
