/* A rank that waits for something outside MPI, in MPI_Comm_join or MPI_Lookup_name, goes on with its nonblocking
 * collectives. Here that something is a thread of rank 0 itself, which acts only once all others have left a barrier.
 * ranks: 4
 * marks: threads */
#include "check.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>

enum { KEY_DIGITS = 32, TIMEOUT_SECONDS = 8 /* less than a look-up has for a server */ };

static int other_end;
static int has_returned;

/* Tests of its own would make the progress that is to be shown, so it makes no MPI call. */
static void *hang_up_after_barrier(void *unused)
{
    for (int rank = 1, naps = 0; rank < world_size; sleep_microseconds(10000)) {
        char name[32];
        (void)snprintf(name, sizeof name, "left-%d", rank);
        rank += unlink(name) == 0;
        CHECK(++naps < TIMEOUT_SECONDS * 100, "rank %d has not left the barrier", rank);
    }
    CHECK(!__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST), "the call has not waited");
    close(other_end);
    return unused;
}

static void leave_barrier(MPI_Request *barrier)
{
    char name[32];
    MPI_Wait(barrier, MPI_STATUS_IGNORE);
    (void)snprintf(name, sizeof name, "left-%d", world_rank);
    FILE *file = fopen(name, "w");
    CHECK(file && fclose(file) == 0, "cannot write %s", name);
}

static void test_call(int end, int line)
{
    MPI_Request barrier;
    pthread_t thread;
    char port[MPI_MAX_PORT_NAME];
    MPI_Barrier(MPI_COMM_WORLD);
    sleep_microseconds(world_rank ? 100000 : 0);
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    if (world_rank > 0) {
        leave_barrier(&barrier);
        return;
    }
    other_end = end;
    has_returned = 0;
    pthread_create(&thread, NULL, hang_up_after_barrier, NULL);
    if (line >= 0)
        CHECK_ERROR(MPI_Comm_join(line, &(MPI_Comm){0}), MPI_ERR_OTHER);
    else
        CHECK_ERROR(MPI_Lookup_name("nobody", MPI_INFO_NULL, port), MPI_ERR_NAME);
    __atomic_store_n(&has_returned, 1, __ATOMIC_SEQ_CST);
    pthread_join(thread, NULL);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

/* A server that never answers. */
static int open_server(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &length) == 0,
          "cannot listen");
    char uri[128];
    (void)snprintf(uri, sizeof uri, "tutti://%0*d@127.0.0.1:%d", KEY_DIGITS, 0, ntohs(address.sin_port));
    setenv("TUTTI_SERVER", uri, 1);
    return listener;
}

int main(void)
{
    int ends[2], server = open_server();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    test_start();
    return_errors();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no sockets");
    test_call(ends[1], ends[0]);
    test_call(server, -1);
    return test_finish();
}
