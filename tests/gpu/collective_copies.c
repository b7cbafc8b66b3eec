/* Random collectives on GPU memory give what the same calls give on the host, and take few copies. When the driver
 * fails at one rank, that rank's error names the call, nobody hangs, and whoever succeeds has the right data. The
 * same holds when there is no host memory for the copies.
 * ranks: 2 5
 * variant: TUTTI_CROWDED=no TUTTI_SPIN_TIME=0
 * variant: TUTTI_CHECK=1 */
#include "gpu/mirror.h"
#include "mpi/forms.h"

enum { MOST_RANKS = 16, LONG_COUNT = 40000, ROUNDS = 120, CALLS_ON_A_COMM = 40, ILLEGAL_ADDRESS = 700 };

enum operation {
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    GATHERV,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLW,
    OPERATIONS
};

struct call {
    enum operation operation;
    enum form form;
    int count, root, gap;
    bool in_place;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request request;
};

static MPI_Datatype spaced; /* a float, and room for another */
static MPI_Op user_op;
static int counts[MOST_RANKS], starts[MOST_RANKS], byte_starts[MOST_RANKS];
static MPI_Aint addresses[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_FLOAT || *type == spaced, "the op has got a handle that the program does not know");
    for (int i = 0, step = *type == spaced ? 2 : 1; i < *count * step; i += step)
        ((float *)inout)[i] = ((float *)in)[i] - ((float *)inout)[i];
}

static int start(struct call *call, void *sent, void *got, MPI_Comm comm)
{
    int count = call->count, root = call->root;
    MPI_Datatype type = call->type;
    MPI_Op op = call->op;
    void *own = call->in_place ? MPI_IN_PLACE : sent, *given = world_rank == root ? own : sent;
    void *taken = call->in_place && world_rank == root ? MPI_IN_PLACE : got;
    switch (call->operation) {
    case BCAST:
        return IN_FORM(call, Bcast, Ibcast, got, count, type, root, comm);
    case GATHER:
        return IN_FORM(call, Gather, Igather, given, count, type, got, count, type, root, comm);
    case SCATTER:
        return IN_FORM(call, Scatter, Iscatter, sent, count, type, taken, count, type, root, comm);
    case ALLGATHER:
        return IN_FORM(call, Allgather, Iallgather, own, count, type, got, count, type, comm);
    case ALLTOALL:
        return IN_FORM(call, Alltoall, Ialltoall, own, count, type, got, count, type, comm);
    case GATHERV:
        return IN_FORM(call, Gatherv, Igatherv, given, count, type, got, counts, starts, type, root, comm);
    case SCATTERV:
        return IN_FORM(call, Scatterv, Iscatterv, sent, counts, starts, type, taken, count, type, root, comm);
    case ALLGATHERV:
        return IN_FORM(call, Allgatherv, Iallgatherv, own, count, type, got, counts, starts, type, comm);
    case ALLTOALLV:
        return IN_FORM(call, Alltoallv, Ialltoallv, own, counts, starts, type, got, counts, starts, type, comm);
    case ALLTOALLW:
        return IN_FORM(call, Alltoallw, Ialltoallw, own, counts, byte_starts, types, got, counts, byte_starts, types,
                       comm);
    case REDUCE:
        return IN_FORM(call, Reduce, Ireduce, given, got, count, type, op, root, comm);
    case ALLREDUCE:
        return IN_FORM(call, Allreduce, Iallreduce, own, got, count, type, op, comm);
    case REDUCE_SCATTER:
        return IN_FORM(call, Reduce_scatter, Ireduce_scatter, own, got, counts, type, op, comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(call, Reduce_scatter_block, Ireduce_scatter_block, own, got, count, type, op, comm);
    case SCAN:
        return IN_FORM(call, Scan, Iscan, own, got, count, type, op, comm);
    case EXSCAN:
        return IN_FORM(call, Exscan, Iexscan, own, got, count, type, op, comm);
    case NEIGHBOR_ALLGATHER:
        return IN_FORM(call, Neighbor_allgather, Ineighbor_allgather, sent, count, type, got, count, type, comm);
    case NEIGHBOR_ALLTOALL:
        return IN_FORM(call, Neighbor_alltoall, Ineighbor_alltoall, sent, count, type, got, count, type, comm);
    default:
        return IN_FORM(call, Neighbor_alltoallw, Ineighbor_alltoallw, sent, counts, addresses, types, got, counts,
                       addresses, types, comm);
    }
}

/* A rank that only tests never sleeps, and so must learn of a failure from its messages. */
static int finish(struct call *call, bool polls)
{
    int error = call->form == PERSISTENT ? MPI_Start(&call->request) : MPI_SUCCESS;
    for (int is_over = call->form == BLOCKING; !is_over && !error;) {
        is_over = !polls;
        error =
            polls ? MPI_Test(&call->request, &is_over, MPI_STATUS_IGNORE) : MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    }
    return error;
}

static struct call random_call(void)
{
    struct call call = {.operation = random_below(OPERATIONS), .request = MPI_REQUEST_NULL};
    call.form = random_below(2) ? BLOCKING : random_below(2) ? NONBLOCKING : PERSISTENT;
    call.type = random_below(4) ? MPI_FLOAT : spaced;
    call.count = random_below(4) || call.type == spaced ? 1 + random_below(1 << random_below(11)) : LONG_COUNT;
    call.root = random_below(world_size);
    call.gap = !random_below(3);
    call.in_place = !random_below(3);
    call.op = random_below(3) ? MPI_SUM : user_op;
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        counts[rank] = call.count;
        starts[rank] = rank * (call.count + call.gap);
        addresses[rank] = byte_starts[rank] = starts[rank] * (int)sizeof(float) * (call.type == spaced ? 2 : 1);
        types[rank] = call.type;
    }
    return call;
}

static void fill(float *values, size_t bytes, int salt)
{
    for (size_t i = 0; i < bytes / sizeof *values; i++)
        values[i] = 0.1F * (float)((i + 1) * (size_t)(salt + 7 * world_rank + 1) % 1009);
}

static long count_of(const char *name)
{
    return is_standin() ? (long)cuda.standin_count(name) : 0;
}

static void check_copies(const struct call *call, long copies, long bytes)
{
    bool is_one_run =
        call->type == MPI_FLOAT && !call->gap && call->operation != ALLTOALLW && call->operation != NEIGHBOR_ALLTOALLW;
    if (call->count == LONG_COUNT)
        CHECK(bytes >= copies * 64 * 1024, "operation %d: %ld copies for %ld bytes", call->operation, copies, bytes);
    else if (is_one_run)
        CHECK(copies <= 2, "operation %d in form %d: %ld copies", call->operation, call->form, copies);
}

static long bytes_copied(void)
{
    return count_of("bytes to host") + count_of("bytes to device") + count_of("bytes between devices");
}

static void check_names_call(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(error, text, &length);
    CHECK(strstr(text, "cuMemcpyAsync"), "the error is \"%s\"", text);
}

static int play(MPI_Comm comm, MPI_Comm on_host)
{
    struct call call = random_call(), reference = call;
    size_t bytes = (size_t)byte_starts[world_size], compared = bytes;
    float *sent = test_allocate(bytes), *got = test_allocate(bytes), *expected = test_allocate(bytes);
    struct mirror from = mirror_any(sent, bytes), to = mirror_any(got, bytes);
    int failures = 0;
    reference.form = BLOCKING;
    for (int turn = 0; turn < (call.form == PERSISTENT ? 2 : 1); turn++) {
        fill(sent, bytes, turn);
        fill(got, bytes, turn + 100);
        fill(expected, bytes, turn + 100);
        mirror_push(from);
        mirror_push(to);
        CHECK_ERROR(start(&reference, sent, expected, on_host), MPI_SUCCESS);

        int victim = random_below(3) || !is_standin() ? -1 : random_below(world_size), spared = random_below(3) / 2;
        if (victim == world_rank)
            cuda.standin_fail("cuMemcpyAsync", ILLEGAL_ADDRESS, spared, 1);
        long copies = count_of("copies"), copied = bytes_copied(), calls = count_of("cuMemcpyAsync");
        bool polls = !random_below(8);
        int error = turn ? MPI_SUCCESS : start(&call, from.address, to.address, comm);
        error = error ? error : finish(&call, polls);
        if (victim == world_rank) {
            cuda.standin_fail("cuMemcpyAsync", ILLEGAL_ADDRESS, 0, 0);
            bool has_failed = count_of("cuMemcpyAsync") - calls > spared;
            CHECK(has_failed ? error || call.count == LONG_COUNT : !error, "operation %d: %d", call.operation, error);
        }
        if (victim == world_rank && error)
            check_names_call(error);
        if (victim < 0) {
            CHECK_ERROR(error, MPI_SUCCESS);
            check_copies(&call, count_of("copies") - copies, bytes_copied() - copied);
        }
        mirror_pull(to);
        if (call.in_place && (call.operation == REDUCE_SCATTER || call.operation == REDUCE_SCATTER_BLOCK))
            compared = (size_t)call.count * sizeof *got; /* The rest is undefined. */
        CHECK(error || !memcmp(got, expected, compared), "operation %d in form %d, count %d, victim %d", call.operation,
              call.form, call.count, victim);
        failures += error != MPI_SUCCESS;
    }
    if (call.form == PERSISTENT)
        MPI_Request_free(&call.request);
    mirror_free(from);
    mirror_free(to);
    free(sent);
    free(got);
    free(expected);
    return failures;
}

/* Within a host, a long broadcast by messages need not pass through host memory. */
static void broadcast_by_ipc(void)
{
    size_t bytes = (size_t)world_size * LONG_COUNT * sizeof(float) + sizeof(float);
    float *got = test_allocate(bytes), *expected = test_allocate(bytes);
    fill(expected, bytes, -7 * world_rank);
    struct mirror mirror = mirror_of(world_rank ? got : expected, bytes, ON_DEVICE);
    long staged = count_of("bytes to device");
    MPI_Request request;
    MPI_Ibcast(mirror.address, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    staged = count_of("bytes to device") - staged;
    CHECK(!is_on_one_host() || getenv("TUTTI_TRANSPORTS") || staged < world_size, "%ld bytes were staged", staged);
    mirror_close(mirror);
    CHECK(!world_rank || !memcmp(got, expected, bytes), "the data differs");
    free(got);
    free(expected);
}

/* A line, whose ends have MPI_PROC_NULL for a neighbour. */
static MPI_Comm new_line(void)
{
    MPI_Comm line;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){false}, false, &line);
    return line;
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__) /* they may own malloc */
enum { REFUSED_BYTES = 2 << 20 };
static _Thread_local bool is_short_of_memory;

__attribute__((visibility("default"))) void *malloc(size_t bytes)
{
    return is_short_of_memory && bytes >= REFUSED_BYTES ? NULL : calloc(1, bytes);
}

static void play_short_of_memory(enum operation operation, struct mirror from, struct mirror to, MPI_Comm comm)
{
    bool lacks = from.kind != ON_HOST;
    struct call call = {operation, BLOCKING, REFUSED_BYTES / sizeof(float), .type = MPI_FLOAT, .op = MPI_SUM};
    if (operation == REDUCE_SCATTER_BLOCK)
        call.count = call.count / world_size + 1;
    is_short_of_memory = lacks;
    int error = start(&call, from.address, to.address, comm), one = 1, sum = 0;
    is_short_of_memory = false;
    if (lacks)
        CHECK_ERROR(error, MPI_ERR_NO_MEM);
    else if (world_rank == 0 && operation != SCAN)
        CHECK(error, "operation %d has succeeded without the last rank's data", operation);
    CHECK_ERROR(MPI_Scan(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(sum, world_rank + 1);
}

/* It must come before any long call, whose memory the library would keep. Only the last rank uses a GPU. */
static void lack_host_memory(void)
{
    enum { BYTES = REFUSED_BYTES + sizeof(float[MOST_RANKS]), CALLS = 10 /* past the agreement on shared memory */ };
    static const enum operation operations[] = {REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, SCAN};
    enum memory_kind kind = world_rank == world_size - 1 ? ON_DEVICE : ON_HOST;
    float *sent = calloc(1, BYTES), *got = calloc(1, BYTES);
    struct mirror from = mirror_of(sent, BYTES, kind), to = mirror_of(got, BYTES, kind);
    for (int which = 0; which < LENGTH(operations); which++) {
        MPI_Comm comm = new_line();
        for (int call = 0; call < CALLS; call++)
            play_short_of_memory(operations[which], from, to, comm);
        CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
        MPI_Comm_free(&comm);
    }
    mirror_free(from);
    mirror_free(to);
    free(sent);
    free(got);
}
#else
static void lack_host_memory(void)
{
}
#endif

int main(void)
{
    setenv("TEST_GPU", "1", true);
    test_start();
    return_errors();
    CHECK(world_size > 1 && world_size < MOST_RANKS, "so many ranks");
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(subtract, false, &user_op);
    MPI_Comm on_host = new_line(), comm = new_line();
    lack_host_memory();
    broadcast_by_ipc();
    int failures = 0;
    for (int round = 1; round <= scaled(ROUNDS); round++) {
        failures += play(comm, on_host);
        if (round % CALLS_ON_A_COMM == 0) { /* so that failures also meet the agreement on shared memory */
            MPI_Comm_free(&comm);
            comm = new_line();
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(failures || !is_standin(), "no call has failed");
    MPI_Comm_free(&comm);
    MPI_Comm_free(&on_host);
    MPI_Op_free(&user_op);
    MPI_Type_free(&spaced);
    return test_finish();
}
