/* stepped CALL FIRST STRIDE: in each round, one rank is single-stepped into a call through shared memory and killed, by
 * FIRST instructions and then by STRIDE more each time. The survivors shrink, and never free a broken communicator.
 * The call `gather` is for two hosts of eight ranks, and its victims die within FIRST microseconds. */
#include "survival/programs/survival.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    STAGED = 3000,
    IN_CELL = 100,
    CALLS_FOR_AREA = 12,
    REVOKES = 12,
    BLOCK = 500,
    MOST_RANKS = 16,
    HOSTED_DEATHS = 5
};

static const char *call;
static long first, stride, serial;
static long in[STAGED], out[MOST_RANKS * BLOCK];
static MPI_T_pvar_session session;
static MPI_T_pvar_handle meter;
static MPI_Comm comm;
static int rank, size;

/* The tracer is a child. Where it may not trace, it kills at once. */
static void die_after_instructions(long count)
{
    int attached[2];
    pid_t process = getpid(), thread = (pid_t)syscall(SYS_gettid);
    prctl(PR_SET_PTRACER, (unsigned long)process, 0, 0, 0);
    CHECK(pipe(attached) == 0, "no pipe");
    if (fork() == 0) {
        bool traces = ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0 && write(attached[1], "", 1) == 1;
        while (traces && waitpid(thread, NULL, __WALL) == thread && count-- > 0)
            traces = ptrace(PTRACE_SINGLESTEP, thread, NULL, NULL) == 0;
        kill(process, SIGKILL);
        _exit(0);
    }
    char byte;
    CHECK(read(attached[0], &byte, 1) == 1, "no tracer");
    syscall(SYS_tgkill, process, thread, SIGURG);
}

static void prepare(int count)
{
    serial++;
    for (int i = 0; i < count; i++)
        in[i] = serial * 1000 + i + rank;
}

static int reduce_prepared(int count)
{
    int error = class_of_error(MPI_Allreduce(in, out, count, MPI_LONG, MPI_SUM, comm));
    for (int i = 0; !error && i < count; i++)
        CHECK_EQUAL(out[i], (serial * 1000 + i) * size + size * (size - 1) / 2);
    return error;
}

static int reduce(int count)
{
    prepare(count);
    return reduce_prepared(count);
}

static int gather(void)
{
    prepare(BLOCK);
    int error = class_of_error(MPI_Allgather(in, BLOCK, MPI_LONG, out, BLOCK, MPI_LONG, comm));
    for (int i = 0; !error && i < size * BLOCK; i++)
        CHECK_EQUAL(out[i], serial * 1000 + i % BLOCK + i / BLOCK);
    return error;
}

static bool is_call(const char *name)
{
    return strcmp(call, name) == 0;
}

static unsigned long long bytes_sent(void)
{
    unsigned long long bytes;
    MPI_T_pvar_read(session, meter, &bytes);
    return bytes;
}

/* With areas, rank 0 sends nothing, or far less than it did at first. Nobody dies before the agreement is over. */
static void shrink_and_get_areas(void)
{
    CHECK_EQUAL(MPIX_Comm_shrink(comm, &comm), MPI_SUCCESS);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int has_areas = rank != 0;
    unsigned long long at_first = 0;
    serial = 0;
    for (int i = 0; i < CALLS_FOR_AREA; i++) {
        unsigned long long before = bytes_sent();
        CHECK_EQUAL(is_call("gather") ? gather() : reduce(1), MPI_SUCCESS);
        unsigned long long sent = bytes_sent() - before;
        at_first = i ? at_first : sent;
        has_areas |= is_call("gather") ? sent < at_first * 3 / 4 : sent == 0;
    }
    CHECK(has_areas, "no areas among %d ranks", size);
    MPIX_Comm_agree(comm, &has_areas);
}

/* The survivors call again after an error, while others may still be in the call that failed. */
static void lose_in_collective(int victim, long instructions, int count)
{
    prepare(count);
    if (rank == victim)
        die_after_instructions(instructions);
    int error = reduce_prepared(count);
    if (rank == victim)
        die_now();
    CHECK(!error || error == MPIX_ERR_PROC_FAILED, "error class %d", error);
    for (int again = 0; again < 2; again++)
        CHECK_EQUAL(reduce(count), MPIX_ERR_PROC_FAILED);
}

static void lose_in_gathers(int victim)
{
    if (rank == victim)
        die_within(first);
    int error = MPI_SUCCESS;
    while (!error)
        error = gather();
    CHECK_EQUAL(error, MPIX_ERR_PROC_FAILED);
    CHECK_EQUAL(gather(), MPIX_ERR_PROC_FAILED);
}

/* All others send once they have heard of the death, so their frames lie behind the victim's. */
static void lose_in_send(int victim, long instructions, int count)
{
    int target = (victim + 1) % size;
    prepare(count);
    for (int warming = 0; warming < 4; warming++)
        if (rank != target)
            MPI_Send(in, count, MPI_LONG, target, 1, comm);
        else
            for (int source = 0; source < size; source++)
                if (source != target)
                    MPI_Recv(out, count, MPI_LONG, source, 1, comm, MPI_STATUS_IGNORE);
    if (rank == victim)
        die_after_instructions(instructions);
    else if (rank != target)
        CHECK_ERROR(MPI_Recv(out, 1, MPI_LONG, victim, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    if (rank != target)
        CHECK_EQUAL(MPI_Send(in, count, MPI_LONG, target, 0, comm), MPI_SUCCESS);
    if (rank == victim)
        die_now();
    for (int source = 0; rank == target && source < size; source++) {
        if (source == target)
            continue;
        int error = class_of_error(MPI_Recv(out, count, MPI_LONG, source, 0, comm, MPI_STATUS_IGNORE));
        CHECK(!error || (source == victim && error == MPIX_ERR_PROC_FAILED), "class %d from %d", error, source);
        for (int i = 0; !error && i < count; i++)
            CHECK_EQUAL(out[i], serial * 1000 + i + source);
    }
    if (rank == target) /* it may have had the victim's message */
        CHECK_ERROR(MPI_Recv(out, 1, MPI_LONG, victim, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

/* Also before and in the negotiation of areas. */
static void revoke_at_random(void)
{
    int revoker = random_below(size), calls = random_below(CALLS_FOR_AREA), count = random_below(2) ? 1 : STAGED;
    MPI_Comm whole = comm;
    CHECK_EQUAL(MPIX_Comm_shrink(whole, &comm), MPI_SUCCESS);
    MPI_Comm_free(&whole);
    for (int i = 0; i <= CALLS_FOR_AREA; i++) {
        if (rank == revoker && i == calls)
            MPIX_Comm_revoke(comm);
        int error = reduce(count);
        CHECK(error == MPIX_ERR_REVOKED || (!error && i < calls), "class %d in call %d", error, i);
    }
}

static void *run(void *unused)
{
    shrink_and_get_areas();
    int rounds = is_call("revoke") ? REVOKES : is_call("gather") ? HOSTED_DEATHS : size - 2;
    for (int round = 0; round < rounds; round++) {
        int victim = random_below(size);
        long instructions = first + round * stride;
        if (is_call("revoke"))
            revoke_at_random();
        else if (is_call("gather"))
            lose_in_gathers(victim);
        else if (is_call("step") || is_call("staged"))
            lose_in_collective(victim, instructions, is_call("step") ? 1 : STAGED);
        else
            lose_in_send(victim, instructions, is_call("cell") ? IN_CELL : 1);
        shrink_and_get_areas();
    }
    if (rank == 0)
        printf("%d survive\n", size);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4, "usage: stepped send|cell|channel|step|staged|revoke|gather FIRST STRIDE");
    call = argv[1];
    first = strtol(argv[2], NULL, 10);
    stride = strtol(argv[3], NULL, 10);
    int index, ignored;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &ignored);
    test_start();
    CHECK(world_size <= MOST_RANKS, "too many ranks");
    return_errors();
    comm = MPI_COMM_WORLD;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &ignored);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("shm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &meter, &ignored);
    MPI_T_pvar_start(session, meter);
    pthread_t second;
    if (!is_call("channel"))
        run(NULL);
    else
        CHECK(pthread_create(&second, NULL, run, NULL) == 0 && pthread_join(second, NULL) == 0, "no thread");
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return test_finish();
}
