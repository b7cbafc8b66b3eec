/* Work that has been started goes on while the program computes. A rank that computes makes no MPI call until a file
 * tells it that its peer is done, so work that stands still is a hang.
 * ranks: 2 4
 * variant: TUTTI_KERNEL_COPY=false
 * variant: SANDBOXED=1
 * marks: threads portable */
#include "payload.h"

#include <errno.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { TYPICAL = LENGTH(typical_lengths), MESSAGES = 300 /* more than a queue holds */, PARTS = 4, PART = 300000 };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY, PERSISTENT, MODES };

static int flags_used;
static pthread_t main_thread;
static MPI_Comm messages_comm;

/* Both ranks of a pair call this: `raiser` goes on at once, and the other computes until then. */
static void pass_flag(int raiser)
{
    char name[32];
    (void)snprintf(name, sizeof name, "flag-%d-%d", raiser, flags_used++);
    if (world_rank == raiser) {
        FILE *file = fopen(name, "w");
        CHECK(file && fclose(file) == 0, "cannot write %s", name);
    }
    while (world_rank != raiser && unlink(name) != 0)
        sleep_microseconds(500);
}

static int length_of(int message)
{
    return message < 2 * TYPICAL ? typical_lengths[message / 2] : 8;
}

static struct payload room_for(int message)
{
    bool has_gaps = message < 2 * TYPICAL ? message % 2 : false;
    return payload_room(length_of(message), 0, 1 + random_below(500), has_gaps ? 3 : 0);
}

static void start_send(enum mode mode, struct payload from, int dest, int tag, MPI_Request *request)
{
    __typeof__(MPI_Isend) *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend, MPI_Send_init};
    starts[mode](from.data, from.count, from.type, dest, tag, messages_comm, request);
    if (mode == PERSISTENT)
        MPI_Start(request);
}

static void start_receive(enum mode mode, struct payload to, int source, int tag, MPI_Request *request)
{
    (mode == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(to.data, to.count, to.type, source, tag, messages_comm, request);
    if (mode == PERSISTENT)
        MPI_Start(request);
}

/* The rank that waits is the later one to start, where the mode allows. */
static void test_messages(enum mode mode, int waiter)
{
    struct payload payloads[MESSAGES];
    MPI_Request requests[MESSAGES];
    int other = world_rank ^ 1, first = mode == READY ? world_rank | 1 : waiter ^ 1;
    bool sends = world_rank % 2 == 0;
    if (world_rank != first)
        pass_flag(first);
    for (int i = 0; i < MESSAGES; i++) {
        payloads[i] = room_for(i);
        if (sends)
            start_send(mode, payload_fill(payloads[i], i, length_of(i)), other, i, &requests[i]);
        else
            start_receive(mode, payloads[i], other, i, &requests[i]);
    }
    if (world_rank == first)
        pass_flag(first);
    if (world_rank != waiter)
        pass_flag(waiter);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    MPI_Buffer_flush();
    if (world_rank == waiter)
        pass_flag(waiter);
    for (int i = 0; i < MESSAGES; i++) {
        if (mode == PERSISTENT)
            MPI_Request_free(&requests[i]);
        if (sends)
            payload_free(payloads[i]);
        else
            payload_consume(payloads[i], i, length_of(i));
    }
}

/* A receiver that computes has not yet heard of its sender. */
static void test_partitions(int waiter)
{
    MPI_Request request;
    bool sends = world_rank % 2 == 0;
    struct payload payload = sends ? payload_message(1, PARTS * PART) : payload_plain(PARTS * PART);
    if (world_rank == waiter)
        pass_flag(waiter ^ 1);
    if (sends)
        MPI_Psend_init(payload.data, PARTS, PART, MPI_BYTE, world_rank ^ 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(payload.data, PARTS, PART, MPI_BYTE, world_rank ^ 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (sends)
        MPI_Pready_range(0, PARTS - 1, request);
    if (world_rank != waiter) {
        pass_flag(world_rank);
        pass_flag(waiter);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == waiter)
        pass_flag(waiter);
    MPI_Request_free(&request);
    payload_consume(payload, 1, PARTS * PART);
}

/* No program may look at a buffer that is in use, but nothing else shows progress while all ranks compute. */
static __attribute__((no_sanitize("thread"), noinline)) void compute_until_summed(const volatile int *sums, int count)
{
    for (int i = 0; i < count; i++)
        while (sums[i] != i * world_size + world_size * (world_size - 1) / 2)
            sleep_microseconds(500);
}

static void add_in_main_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(pthread_equal(pthread_self(), main_thread) && *type == MPI_INT, "the op runs in another thread");
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

/* The one with a user's op is started first, and must not hold up the other. */
static void test_collectives(int count, bool is_persistent)
{
    MPI_Op op;
    MPI_Request requests[2];
    int *terms = test_allocate(3 * sizeof(int) * count), *sums = terms + count, *own_sums = sums + count;
    for (int i = 0; i < count; i++)
        terms[i] = i + world_rank;
    MPI_Op_create(add_in_main_thread, true, &op);
    MPI_Iallreduce(terms, own_sums, count, MPI_INT, op, MPI_COMM_WORLD, &requests[0]);
    if (is_persistent) {
        MPI_Allreduce_init(terms, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
        MPI_Start(&requests[1]);
    } else {
        MPI_Iallreduce(terms, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    }
    compute_until_summed(sums, count);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(sums, own_sums, sizeof(int) * count) == 0, "the two sums differ");
    if (is_persistent)
        MPI_Request_free(&requests[1]);
    MPI_Op_free(&op);
    free(terms);
}

static __attribute__((no_sanitize("thread"), noinline)) void compute_until_equal(const volatile double *sum,
                                                                                 double wanted)
{
    while (*sum != wanted)
        sleep_microseconds(500);
}

/* The thread was started under another rounding. */
static void test_rounding(void)
{
    MPI_Request request;
    double term = world_rank ? 1e-30 : 1, wanted, sum = 0;
    fesetround(FE_UPWARD);
    MPI_Allreduce(&term, &wanted, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Iallreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    compute_until_equal(&sum, wanted);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fesetround(FE_TONEAREST);
}

static char *guarded_page;
static atomic_bool has_faulted, has_forked;

static void await_fork(int signal)
{
    has_faulted = signal == SIGSEGV;
    while (!has_forked)
        sleep_microseconds(500);
    mprotect(guarded_page, 1, PROT_READ | PROT_WRITE);
}

/* A child makes a local call, though the thread was inside the library at the fork: a fault keeps it there. */
static void test_fork(void)
{
    MPI_Request request;
    int odd = world_rank | 1, status;
    if (world_rank != odd) {
        pass_flag(odd);
        MPI_Send("x", 1, MPI_CHAR, odd, 0, MPI_COMM_WORLD);
        return;
    }
    struct sigaction usual;
    guarded_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = await_fork}, &usual);
    MPI_Irecv(guarded_page, 1, MPI_CHAR, odd ^ 1, 0, MPI_COMM_WORLD, &request);
    pass_flag(odd);
    while (!has_faulted)
        sleep_microseconds(500);
    pid_t child = fork();
    if (child == 0)
        _exit(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    has_forked = true;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child has failed");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(*guarded_page, 'x');
    sigaction(SIGSEGV, &usual, NULL);
}

/* A second thread has the library open its channels. */
static void *test_channel(void *unused)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &messages_comm);
    for (int waiter = world_rank & ~1; waiter <= (world_rank | 1); waiter++) {
        test_messages(STANDARD, waiter);
        test_messages(PERSISTENT, waiter);
    }
    MPI_Comm_free(&messages_comm);
    return unused;
}

/* The thread could not take the lock, so the program must be left without one. An emulator may refuse the filter. */
static void test_late_sandbox(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    MPI_Request request;
    int value = -1;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules});
    MPI_Irecv(&value, 1, MPI_INT, world_rank ^ 1, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&world_rank, 1, MPI_INT, world_rank ^ 1, 0, MPI_COMM_WORLD);
    sleep_microseconds(100000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, world_rank ^ 1);
}

static long sleeps_of_other_threads(void)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

/* While nothing comes the thread stops waking up, and a message then wakes it. A fabric has to be polled. */
static void test_rest(void)
{
    const char *transports = getenv("TUTTI_TRANSPORTS");
    MPI_Request request;
    int odd = world_rank | 1;
    if (world_rank != odd) {
        pass_flag(odd);
        MPI_Ssend(NULL, 0, MPI_INT, odd, 0, MPI_COMM_WORLD);
        pass_flag(world_rank);
        return;
    }
    MPI_Irecv(NULL, 0, MPI_INT, odd ^ 1, 0, MPI_COMM_WORLD, &request);
    for (long sleeps = -1; sleeps != sleeps_of_other_threads() && !(transports && strstr(transports, "fabric"));) {
        sleeps = sleeps_of_other_threads();
        sleep_microseconds(30000);
    }
    pass_flag(odd);
    pass_flag(odd ^ 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void *do_nothing(void *unused)
{
    return unused;
}

int main(void)
{
    pthread_t thread; /* A sanitizer starts its own along with the first. */
    pthread_create(&thread, NULL, do_nothing, NULL);
    pthread_join(thread, NULL);
    main_thread = pthread_self();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    test_start();
    if (getenv("SANDBOXED")) {
        test_late_sandbox();
        return test_finish();
    }
    messages_comm = MPI_COMM_WORLD;
    int threads = count_entries("/proc/self/task");
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int waiter = world_rank & ~1; waiter <= (world_rank | 1); waiter++) {
        for (enum mode mode = 0; mode < MODES; mode++)
            test_messages(mode, waiter);
        test_partitions(waiter);
    }
    for (int count = 1; count < 1000000; count *= 400) {
        test_collectives(count, false);
        test_collectives(count, true);
    }
    test_rounding();
    test_fork();
    test_rest();
    pthread_create(&thread, NULL, test_channel, NULL);
    pthread_join(thread, NULL);
    int status = test_finish();
    while (count_entries("/proc/self/task") > threads) /* /proc lags behind a join */
        sleep_microseconds(500);
    return status;
}
