/* stuck WAY [FILE]: waits in one of several ways. Those that can go on do so once FILE exists. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size, next, value;
static const char *gate;
static char large[1 << 20];

static void receive(int source, int tag)
{
    MPI_Recv(&value, 1, MPI_INT, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the line to be named */
}

static void await_gate(void)
{
    while (access(gate, F_OK) != 0)
        usleep(10000);
}

static void *send_later(void *unused)
{
    await_gate();
    MPI_Send(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
    return unused;
}

static void receives(void)
{
    receive(next, 5);
}

static void sends(void)
{
    MPI_Send(large, sizeof large, MPI_CHAR, next, 3, MPI_COMM_WORLD);
}

static void exchanges(void)
{
    MPI_Sendrecv_replace(large, sizeof large, MPI_CHAR, next, 3, rank ? next : MPI_PROC_NULL, 6, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(&rank, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    if (rank == 1)
        receive(0, 8);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void wrong_leaders(void)
{
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, next, 0, &(MPI_Comm){0});
}

static void wrong_comm(void)
{
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Comm_set_name(other, "solver");
    MPI_Send(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
    MPI_Probe(MPI_ANY_SOURCE, 0, other, MPI_STATUS_IGNORE);
}

static void collectives(void)
{
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    for (int round = 0; round < 20; round++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, other);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void finalized(void)
{
    if (rank == 1)
        receive(0, 0);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows neither these collectives nor MPI_Test */
static void requests(void)
{
    MPI_Request both[2];
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &both[0]);
    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, next, 9, MPI_COMM_WORLD, &both[1]);
    else
        MPI_Ibarrier(MPI_COMM_WORLD, &both[1]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

/* Here and in threads(), a rank that started late would be reported as computing. */
static void polls(void)
{
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    for (int done = 0; access(gate, F_OK) != 0; usleep(20000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    send_later(NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 forgets a partition for rank 1, and rank 2 awaits a send that nobody makes. */
static void partitions(void)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(large, 3, 1, MPI_INT, 1, 12, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(large, 1, 3, MPI_INT, 0, 12, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0)
        MPI_Pready_range(0, 1, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void window(void)
{
    MPI_Win win;
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        receive(1, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
}

static void computes(void)
{
    puts("waiting");
    fflush(stdout);
    if (rank != 0)
        receive(rank - 1, 0);
    if (next != 0)
        send_later(NULL);
}

static void lingers(void)
{
    if (rank == 0)
        await_gate();
}

static void computes_later(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    computes();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void funneled_threads(void)
{
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    receives();
}

/* It waits for the wrong tag, after enough traffic to have worked in its channel alone. */
static void *exchange_then_wait(void *comm)
{
    for (int i = 0; i < 1000; i++)
        MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, *(MPI_Comm *)comm,
                     MPI_STATUS_IGNORE);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 7, NULL, 0, MPI_INT, next, 8, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

static void channels(void)
{
    MPI_Comm comms[3];
    for (int i = 0; i < 3; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 1; i < 3; i++)
        pthread_create(&(pthread_t){0}, NULL, exchange_then_wait, &comms[i]);
    exchange_then_wait(comms);
}

static void threads(void)
{
    pthread_t sender;
    MPI_Barrier(MPI_COMM_WORLD);
    pthread_create(&sender, NULL, send_later, NULL);
    receive(MPI_ANY_SOURCE, 0);
    pthread_join(sender, NULL);
}

static void port(void)
{
    char name[MPI_MAX_PORT_NAME] = "";
    MPI_Comm clients;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, name);
    puts(name);
    fflush(stdout);
    MPI_Comm_accept(name, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
    MPI_Comm_disconnect(&clients);
}

static void client(void)
{
    MPI_Comm server;
    MPI_Comm_connect(gate, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    MPI_Comm_disconnect(&server);
}

static void receives_later(void)
{
    await_gate();
    receives();
}

static void buffered(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(large, sizeof large, MPI_CHAR, next, 4, MPI_COMM_WORLD);
}

struct party {
    MPI_Session session;
    MPI_Comm comm;
    int rank;
};

static struct party join(const char *name)
{
    struct party party;
    MPI_Info info;
    MPI_Group group;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &party.session);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(party.session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &party.comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(party.comm, &party.rank);
    return party;
}

/* One of two ranks sends to the other once the gate exists, and leaves at once. */
static int hand_over(struct party party, int sender)
{
    if (party.rank == sender) {
        await_gate();
        MPI_Send(NULL, 0, MPI_INT, !sender, 0, party.comm);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, sender, 0, party.comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&party.comm);
    return MPI_Session_finalize(&party.session);
}

static void *hand_back(void *party)
{
    hand_over(*(struct party *)party, 1);
    return NULL;
}

/* Both main threads wait, until rank 1's other thread sends in a session of its own. */
static int two_sessions(void)
{
    struct party first = join("first"), second = join("second");
    pthread_t thread;
    if (first.rank == 0) {
        hand_back(&second);
        return hand_over(first, 0);
    }
    pthread_create(&thread, NULL, hand_back, &second);
    return hand_over(first, 0) || pthread_join(thread, NULL);
}

static MPI_File open_interleaved(void)
{
    MPI_File file;
    MPI_Datatype spaced;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Type_create_resized(MPI_CHAR, 0, size, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank, MPI_CHAR, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    return file;
}

/* All have idle workers when rank 0 stays away from a write. */
static void file_collective(void)
{
    MPI_File file = open_interleaved();
    MPI_Request request;
    for (int round = 0; round < 2; round++) {
        if (round == 1 && rank == 0)
            receive(1, 2);
        MPI_File_iwrite_all(file, large, 10000, MPI_CHAR, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void *unlock_later(void *descriptor)
{
    await_gate();
    close(*(int *)descriptor);
    return NULL;
}

/* The write is held up by a lock of the program's own. */
static void slow_file(void)
{
    MPI_File file = open_interleaved();
    MPI_Request request;
    pthread_t thread;
    MPI_File_set_atomicity(file, 1);
    int descriptor = open("data", O_RDONLY | O_CLOEXEC);
    fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    pthread_create(&thread, NULL, unlock_later, &descriptor);
    MPI_File_iwrite(file, large, 10000, MPI_CHAR, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    MPI_File_close(&file);
}

static void crashes(void)
{
    __builtin_abort();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"receives", receives},
                {"sends", sends},
                {"exchanges", exchanges},
                {"tag", wrong_tag},
                {"comm", wrong_comm},
                {"leaders", wrong_leaders},
                {"window", window},
                {"collectives", collectives},
                {"finalized", finalized},
                {"requests", requests},
                {"partitions", partitions},
                {"polls", polls},
                {"computes", computes},
                {"lingers", lingers},
                {"threads", threads},
                {"channels", channels},
                {"undeclared-threads", threads},
                {"port", port},
                {"client", client},
                {"file", file_collective},
                {"funneled-file", slow_file},
                {"crashes", crashes},
                {"buffered", buffered},
                {"receives-later", receives_later},
                {"computes-later", computes_later},
                {"funneled-threads", funneled_threads}};
    gate = argv[2];
    if (strcmp(argv[1], "hands-over") == 0)
        return hand_over(join("first"), 0);
    if (strcmp(argv[1], "two-sessions") == 0)
        return two_sessions();
    int level = strcmp(argv[1], "threads") == 0 || strcmp(argv[1], "channels") == 0 ? MPI_THREAD_MULTIPLE
                : strstr(argv[1], "funneled-")                                      ? MPI_THREAD_FUNNELED
                                                                                    : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    return MPI_Finalize();
}
