/* All ranks stop their transports and start them again, with unexpected messages, posted receives and transfers under
 * way. It is linked with the internals, and starts a job of its own for each transport. */
#include "base/lock.h"
#include "base/process.h"
#include "message/core/channels.h"
#include "mpi/check.h"
#include "transport/core/card.h"
#include "transport/transport.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void); /* NOLINT: LeakSanitizer's own names */

enum { ROUNDS = 4, MANY = 300, LARGE = 1 << 19, SIZES = 3 };
enum { UNEXPECTED, POSTED, UNDER_WAY, KINDS, BURST = KINDS * SIZES };
static const int counts[SIZES] = {1, 3000, LARGE};

/* In a file that all ranks map. */
static struct shared_file {
    atomic_int arrivals, last_objection, has_port;
    char port[MPI_MAX_PORT_NAME];
} * shared;
static int barriers;
static MPI_Comm all;

static bool barrier(bool vote)
{
    if (!vote)
        shared->last_objection = barriers + 1;
    bool result = true;
    for (int half = 0; half < 2; half++) {
        shared->arrivals++;
        while (shared->arrivals < (2 * barriers + half + 1) * world_size)
            sleep_microseconds(200);
        result = half ? result : shared->last_objection != barriers + 1;
    }
    barriers++;
    return result;
}

static int count_shared_mappings(void)
{
    int count = 0;
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps, "no /proc");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, " rw-s ") != NULL;
    (void)fclose(maps);
    return count;
}

static int descriptors_before, mappings_before;
static long threads_before;

/* What stays is the link to the agent, the socket on which it answers with cards, and the host's segment with its file,
 * from which channels are mapped. */
static void check_stopped(bool has_cards)
{
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors_before + 2 + has_cards);
    CHECK_EQUAL(count_shared_mappings(), mappings_before + 1 + __builtin_popcount(channels.with_queues));
    CHECK(!progress_workload().has_channel_input, "a frame is left in a channel");
    for (int tries = 0; process_status(0, "Threads:") != threads_before; tries++) { /* /proc lags behind a join */
        CHECK(tries < 5000, "a thread is left");
        sleep_microseconds(1000);
    }
}

static void restart(bool has_cards, bool has_fabric)
{
    lock_acquire();
    transports_suspend(barrier);
    check_stopped(has_cards);
    sleep_microseconds(world_rank * 5000L);
    transports_resume(barrier);
    CHECK_EQUAL(transports.fabric != NULL, has_fabric);
    lock_release();
}

static int *sent, *received;
static MPI_Request requests[2][KINDS][SIZES];

static int *part(int *buffer, int kind, int size)
{
    return buffer + (size_t)(kind * SIZES + size) * LARGE;
}

static void start_sends(int kind, int to)
{
    for (int size = 0; size < SIZES; size++)
        MPI_Isend(part(sent, kind, size), counts[size], MPI_INT, to, kind * SIZES + size, all,
                  &requests[0][kind][size]);
}

static void start_receives(int kind, int from)
{
    for (int size = 0; size < SIZES; size++)
        MPI_Irecv(part(received, kind, size), counts[size], MPI_INT, from, kind * SIZES + size, all,
                  &requests[1][kind][size]);
}

static void *send_burst(void *to)
{
    for (int i = 0; i < MANY; i++)
        MPI_Send(&i, 1, MPI_INT, *(int *)to, BURST, all);
    return NULL;
}

/* From the third round on, a second thread has the messages go through a channel. */
static void run_round(int round, bool has_cards, bool has_fabric)
{
    int distance = 1 + round % (world_size - 1), to = (world_rank + distance) % world_size;
    int from = (world_rank + world_size - distance) % world_size, value;
    for (int i = 0; i < KINDS * SIZES * LARGE; i++)
        sent[i] = i + 16 * round + world_rank;
    start_receives(POSTED, from);
    start_receives(UNDER_WAY, from);
    start_sends(UNEXPECTED, to);
    MPI_Probe(from, UNEXPECTED * SIZES + SIZES - 1, all, MPI_STATUS_IGNORE);
    pthread_t thread;
    if (round < 2)
        send_burst(&to);
    else
        CHECK(pthread_create(&thread, NULL, send_burst, &to) == 0 && pthread_join(thread, NULL) == 0, "no thread");
    start_sends(UNDER_WAY, to);

    restart(has_cards, has_fabric);
    if (round % 2)
        restart(has_cards, has_fabric);

    start_sends(POSTED, to);
    start_receives(UNEXPECTED, from);
    for (int i = 0; i < MANY; i++) {
        MPI_Recv(&value, 1, MPI_INT, from, BURST, all, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
    MPI_Waitall(2 * KINDS * SIZES, (MPI_Request *)requests, MPI_STATUSES_IGNORE);
    for (int block = 0; block < KINDS * SIZES; block++)
        for (int i = block * LARGE; i < block * LARGE + counts[block % SIZES]; i++)
            CHECK_EQUAL(received[i], i + 16 * round + from);
    MPI_Allreduce(&round, &value, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQUAL(value, round * world_size);
}

/* One endpoint is asked to take an address that this host does not have, so all ranks go on over TCP. */
static void lose_fabric_address(bool has_cards)
{
    lock_acquire();
    struct sockaddr_in *address = (struct sockaddr_in *)(void *)transports_own_card()->fabric_address;
    if (world_rank == 1)
        address->sin_addr.s_addr = inet_addr("192.0.2.1"); /* reserved for documentation, and only bound to */
    lock_release();
    /* Where it cannot bind, udp;ofi_rxd leaks its socket and its own fi_info. So there is only one restart, and the
     * leaks of this step are checked over tcp;ofi_rxm alone. */
    const char *provider = getenv("FI_PROVIDER");
    bool provider_leaks = world_rank == 1 && __lsan_disable && provider && strcmp(provider, "udp;ofi_rxd") == 0;
    if (provider_leaks)
        __lsan_disable();
    run_round(0, has_cards, false);
    if (provider_leaks)
        __lsan_enable();
}

/* One more process joins from another job, through a segment that it shares with each rank. */
static void join_jobs(bool is_client)
{
    MPI_Comm other;
    if (!is_client && world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, shared->port);
        shared->has_port = true;
    }
    while (!shared->has_port)
        sleep_microseconds(1000);
    (is_client ? MPI_Comm_connect : MPI_Comm_accept)(shared->port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    MPI_Intercomm_merge(other, is_client, &all);
    MPI_Comm_rank(all, &world_rank);
    MPI_Comm_size(all, &world_size);
}

static int run_rank(char **argv)
{
    const char *names = getenv("TUTTI_TRANSPORTS");
    int file = open(argv[1], O_RDWR | O_CLOEXEC);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(names && shared != MAP_FAILED, "cannot map %s", argv[1]);
    close(file);
    descriptors_before = count_entries("/proc/self/fd");
    mappings_before = count_shared_mappings();
    threads_before = (long)process_status(0, "Threads:");
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
    test_start();
    all = MPI_COMM_WORLD;
    if (strcmp(argv[2], "alone") != 0)
        join_jobs(strcmp(argv[2], "client") == 0);
    sent = test_allocate(sizeof(int[KINDS * SIZES * LARGE]));
    received = test_allocate(sizeof(int[KINDS * SIZES * LARGE]));
    bool has_cards = strcmp(names, "shm") != 0 && strcmp(argv[2], "client") != 0; /* a client is a job of one */
    for (int round = 0; round < scaled(ROUNDS); round++)
        run_round(round, has_cards, has_cards && strcmp(names, "fabric") == 0);
    if (strcmp(names, "fabric") == 0)
        lose_fabric_address(has_cards);
    free(sent);
    free(received);
    return test_finish();
}

/* Through a shell, since mpiexec would take the program for one that is linked to another MPI. */
static void start_mpiexec(const char *ranks, const char *program, const char *path, const char *mode)
{
    pid_t child = fork();
    CHECK(child >= 0, "cannot fork");
    if (child == 0)
        _exit(execlp("mpiexec", "mpiexec", "-n", ranks, "sh", "-c", "exec \"$0\" \"$@\"", program, path, mode, NULL));
}

static void run_job(const char *program, const char *names, const char *provider, const char *mode)
{
    char path[64];
    int file = memfd_create("barrier", MFD_CLOEXEC), status;
    CHECK(file >= 0 && ftruncate(file, sizeof *shared) == 0, "cannot make the barrier's file");
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    setenv("TUTTI_TRANSPORTS", names, 1);
    setenv("TUTTI_INTERFACES", "lo", 1);
    setenv("FI_PROVIDER", provider, 1);
    start_mpiexec("3", program, path, mode);
    if (strcmp(mode, "server") == 0)
        start_mpiexec("1", program, path, "client");
    while (wait(&status) > 0)
        CHECK(status == 0, "a job over %s %s (%s) has failed", names, provider, mode);
    close(file);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_rank(argv);
    run_job(argv[0], "shm", "", "alone");
    run_job(argv[0], "shm", "", "server");
    run_job(argv[0], "tcp", "", "alone");
#ifndef WITHOUT_LIBFABRIC
    run_job(argv[0], "fabric", "tcp;ofi_rxm", "alone");
    run_job(argv[0], "fabric", "tcp;ofi_rxm", "server");
    run_job(argv[0], "fabric", "udp;ofi_rxd", "alone");
#endif
    return 0;
}
