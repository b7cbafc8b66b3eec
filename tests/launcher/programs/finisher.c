/* finisher SCENE [ARGUMENT...]: processes that finalize, and perhaps end, while their peers go on. */
#include "../../mpi/check.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { WORDS = 2000, LONG_WORDS = 1 << 18, WORKERS = 3, NEVER_SENT = 2, GO = 3 };

static char **arguments;
static int words[LONG_WORDS];

static int argument(int index)
{
    return (int)strtol(arguments[index], NULL, 10);
}

/* Of the first `size` ranks of the job. */
static MPI_Comm open_session(MPI_Session *session, int size)
{
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{0, size - 1, 1}}, &group);
    MPI_Comm_create_from_group(group, "finisher", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &world_rank);
    return comm;
}

static void send_words(int count, int peer, MPI_Comm comm)
{
    for (words[WORDS - 1] = 0; words[WORDS - 1] < count; words[WORDS - 1]++)
        MPI_Send(words, WORDS, MPI_INT, peer, 0, comm);
}

static void receive_words(int count, int peer, MPI_Comm comm)
{
    sleep_microseconds(300000);
    for (int i = 0; i < count; i++) {
        MPI_Recv(words, WORDS, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(words[WORDS - 1], i);
    }
}

/* exit COUNT SECONDS: rank 1 sends and runs no exit handler. Rank 2's late message shows that it is not taken for lost.
 */
static void quick_exit_scene(void)
{
    MPI_Session session;
    MPI_Comm comm = open_session(&session, 3);
    if (world_rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, GO, comm, MPI_STATUS_IGNORE);
        receive_words(argument(0), 1, comm);
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, GO, comm, MPI_STATUS_IGNORE);
    } else {
        sleep(world_rank == 2 ? (unsigned)argument(1) : 0);
        MPI_Send(NULL, 0, MPI_INT, 0, GO, comm);
    }
    if (world_rank == 1)
        send_words(argument(0), 0, comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (world_rank == 1)
        _exit(0);
}

/* leader: rank 3 leads a group, and runs no exit handler. The others first need addresses once the file go exists. */
static void leader_leaves(void)
{
    MPI_Session outer, session;
    MPI_Group world;
    int sum = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &outer);
    MPI_Group_from_session_pset(outer, "mpi://WORLD", &world);
    MPI_Group_rank(world, &world_rank);
    MPI_Group_free(&world);
    if (world_rank == 3) {
        MPI_Session_finalize(&outer);
        _exit(0);
    }
    while (access("go", F_OK) != 0)
        sleep_microseconds(10000);
    MPI_Comm comm = open_session(&session, 3);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, 3);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    MPI_Session_finalize(&outer);
}

/* Connections end with each last session. The unexpected_limit is 0, so each ends with a sender paused. In the later
 * turns rank 0 keeps a session and runs ahead, so that rank 1 pauses it while finalizing. */
static void sessions_in_turn(void)
{
    setenv("TUTTI_UNEXPECTED_LIMIT", "0", 1);
    MPI_Session kept = MPI_SESSION_NULL;
    for (int turn = 0, other; turn < 70; turn++) {
        MPI_Session session;
        if (turn == 50 && world_rank == 0)
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &kept);
        MPI_Comm comm = open_session(&session, 2);
        MPI_Sendrecv(&turn, 1, MPI_INT, !world_rank, 0, &other, 1, MPI_INT, !world_rank, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(other, turn);
        MPI_Comm_free(&comm);
        if (turn >= 50 && world_rank == 1)
            sleep_microseconds(500);
        MPI_Session_finalize(&session);
    }
    if (kept != MPI_SESSION_NULL)
        MPI_Session_finalize(&kept);
}

/* The program may reuse an attached buffer once the call that ends its messages' communicator has returned. */
static void buffers(void)
{
    enum { OF_COMM, OF_SESSION, OF_PROCESS, PLACES };
    static char buffer[sizeof words + MPI_BSEND_OVERHEAD];
    for (int way = 0; way < 3 * PLACES; way++) {
        MPI_Session session, other = MPI_SESSION_NULL;
        MPI_Comm comm = open_session(&session, 2);
        if (way / PLACES == 1)
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &other);
        if (way % PLACES == OF_COMM)
            MPI_Comm_attach_buffer(comm, buffer, sizeof buffer);
        else if (way % PLACES == OF_SESSION)
            MPI_Session_attach_buffer(session, buffer, sizeof buffer);
        else
            MPI_Buffer_attach(buffer, sizeof buffer);
        words[LONG_WORDS - 1] = world_rank ? way + 1 : 0;
        if (world_rank == 1) {
            MPI_Bsend(words, LONG_WORDS, MPI_INT, 0, 0, comm);
        } else {
            sleep_microseconds(30000);
            MPI_Recv(words, LONG_WORDS, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
        }
        CHECK_EQUAL(words[LONG_WORDS - 1], way + 1);
        if (way / PLACES == 2)
            MPI_Comm_disconnect(&comm);
        MPI_Session_finalize(&session);
        memset(buffer, 0, sizeof buffer);
        if (other == MPI_SESSION_NULL)
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &other);
        MPI_Buffer_detach(&(void *){0}, &(int){0});
        MPI_Session_finalize(&other);
    }
}

/* subset SIZE [stuck] */
static void subset(void)
{
    MPI_Session session;
    MPI_Comm comm = open_session(&session, argument(0));
    int sum = 1;
    sleep_microseconds(300000);
    if (arguments[1])
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, NEVER_SENT, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, argument(0));
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void check_finalized(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    CHECK(class_of_error(error) == MPI_ERR_PROC_ABORTED && strstr(text, "has finalized"), "the error is: %s", text);
}

static void *wait_in_vain(void *others)
{
    check_finalized(MPI_Recv(NULL, 0, MPI_INT, 0, NEVER_SENT, *(MPI_Comm *)others, MPI_STATUS_IGNORE));
    MPI_Send(NULL, 0, MPI_INT, 0, GO, MPI_COMM_SELF);
    return NULL;
}

/* All of `others` finalize. Only rank 0 here hears from them, so the other ranks have never had a connection. */
static void outlive(MPI_Comm others)
{
    int size, flag, index;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Comm_remote_size(others, &size);
    MPI_Comm_set_errhandler(others, MPI_ERRORS_RETURN);
    MPI_Irecv(NULL, 0, MPI_INT, 0, NEVER_SENT, others, &requests[0]);
    if (world_rank == 0)
        check_finalized(MPI_Ssend(NULL, 0, MPI_INT, 0, NEVER_SENT, others));
    for (int rank = 0; world_rank == 0 && rank < size; rank++)
        receive_words(150, rank, others);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int rank = 0; rank < size; rank++) {
        check_finalized(MPI_Probe(rank, NEVER_SENT, others, &status));
        CHECK_ERROR(MPI_Iprobe(rank, MPI_ANY_TAG, others, &flag, &status), MPI_SUCCESS);
        CHECK_EQUAL(flag, 0);
    }
    CHECK_ERROR(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, others, &flag, &status), MPI_SUCCESS);
    CHECK_ERROR(MPI_Test(&requests[0], &flag, &status), MPI_SUCCESS);
    CHECK_EQUAL(flag, 0);

    pthread_t thread;
    MPI_Irecv(NULL, 0, MPI_INT, 0, GO, MPI_COMM_SELF, &requests[1]);
    pthread_create(&thread, NULL, wait_in_vain, &others);
    CHECK_ERROR(MPI_Waitany(2, requests, &index, &status), MPI_SUCCESS);
    CHECK_EQUAL(index, 1);
    pthread_join(thread, NULL);
    MPI_Cancel(&requests[0]);
    CHECK_ERROR(MPI_Wait(&requests[0], &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    CHECK_EQUAL(flag, 1);

    MPI_Irecv(NULL, 0, MPI_INT, size - 1, NEVER_SENT, others, &requests[0]);
    check_finalized(MPI_Waitany(2, requests, &index, &status));
    check_finalized(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, NEVER_SENT, others, &status));
    MPI_Finalize();
}

static void work(MPI_Comm others)
{
    send_words(150, 0, others);
    if (world_rank > 0)
        MPI_Comm_free(&others);
    if (world_rank > 1) /* long enough to forget the others */
        sleep_microseconds(300000);
    MPI_Finalize();
    _exit(0);
}

static void start_with_threads(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    test_start();
}

/* workers [HOSTS] */
static void spawned_workers(void)
{
    MPI_Comm others;
    MPI_Info info;
    start_with_threads();
    MPI_Comm_get_parent(&others);
    if (others != MPI_COMM_NULL)
        work(others);
    MPI_Info_create(&info);
    if (arguments[0])
        MPI_Info_set(info, "host", arguments[0]);
    MPI_Comm_spawn(arguments[-2], (char *[]){"workers", NULL}, WORKERS, info, 0, MPI_COMM_WORLD, &others,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    outlive(others);
}

static void joined_worker(void)
{
    int ends[2];
    MPI_Comm other;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no sockets");
    pid_t child = fork();
    start_with_threads();
    MPI_Comm_join(ends[!child], &other);
    (child ? outlive : work)(other);
    CHECK(waitpid(child, NULL, 0) == child, "no child");
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"exit", quick_exit_scene}, {"turns", sessions_in_turn},  {"buffers", buffers},
                  {"subset", subset},         {"workers", spawned_workers}, {"joined", joined_worker},
                  {"leader", leader_leaves}};
    arguments = argv + 2;
    for (int i = 0; argc > 1 && i < LENGTH(scenes); i++)
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    return 2;
}
