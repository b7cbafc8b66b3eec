/* A burst of eager sends, which TCP batches, must leave although the sender makes no further call and another of its
 * threads is asleep in MPI.
 * ranks: 2
 * marks: threads
 */
#include "payload.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum { BURST, ANSWER, MESSAGES = 40 };

/* Each comes twice, since a burst is batched from its start if the last one was long. */
static const int lengths[] = {4, 4, 9000, 9000, 65536, 65536};

static void *await_answer(void *sum)
{
    MPI_Recv(sum, 1, MPI_INT, 1, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void send_burst(int length)
{
    struct payload payloads[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        payloads[i] = payload_message(i, length);
    int sum = 0;
    pthread_t sleeper;
    pthread_create(&sleeper, NULL, await_answer, &sum);
    usleep(30000);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Send(payloads[i].data, length, MPI_BYTE, 1, BURST, MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES; i++)
        payload_free(payloads[i]);
    pthread_join(sleeper, NULL);
    CHECK_EQUAL(sum, MESSAGES * (MESSAGES - 1) / 2);
}

static void answer_burst(int length)
{
    int sum = 0;
    for (int i = 0; i < MESSAGES; i++) {
        receive_message(i, length, 0, BURST);
        sum += i;
    }
    MPI_Send(&sum, 1, MPI_INT, 0, ANSWER, MPI_COMM_WORLD);
}

/* BBR would pace the bursts. A fabric's connections are the provider's affair. */
static void check_congestion_control(void)
{
    const char *transports = getenv("TUTTI_TRANSPORTS");
    for (int socket = 3; socket < 100 && !(transports && strstr(transports, "fabric")); socket++) {
        char name[16] = "";
        struct tcp_info info = {0};
        getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
        getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
        bool is_used = info.tcpi_state == TCP_ESTABLISHED && fcntl(socket, F_GETFD) == FD_CLOEXEC; /* not inherited */
        CHECK(!is_used || strncmp(name, "bbr", 3) != 0, "descriptor %d still uses BBR", socket);
    }
}

/* A nonblocking call that cannot start the service thread does without. */
static void receive_without_descriptors(void)
{
    struct rlimit usual;
    MPI_Request request;
    int value = 0;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    MPI_Irecv(&value, 1, MPI_INT, 0, ANSWER, MPI_COMM_SELF, &request);
    struct rlimit after;
    getrlimit(RLIMIT_NOFILE, &after);
    setrlimit(RLIMIT_NOFILE, &usual);
    MPI_Send(&(int){7}, 1, MPI_INT, 0, ANSWER, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, 7);
    CHECK_EQUAL(after.rlim_cur, 0);
}

int main(void)
{
    int provided;
    setenv("TUTTI_SPIN_TIME", "0", 1);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    for (int lap = 0; lap < LENGTH(lengths); lap++)
        (world_rank == 0 ? send_burst : answer_burst)(lengths[lap]);
    if (world_rank == 0)
        check_congestion_control();
    if (is_on_one_host() && !getenv("TUTTI_TRANSPORTS"))
        receive_without_descriptors();
    return test_finish();
}
