/* guest STEP...: takes each step in turn, for tests in which jobs meet. A step that goes wrong ends the process. */
#include "../../mpi/check.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONG_MESSAGE = 1 << 22, MOST_RANKS = 16 };

static MPI_Comm group, inter;
static MPI_Session session;
static MPI_Win window;
static char port[MPI_MAX_PORT_NAME], payload[LONG_MESSAGE];
static int descriptors_without_clients;

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static void await(const char *path)
{
    while (access(path, F_OK) != 0)
        sleep_microseconds(2000);
}

static void open_port(const char *path)
{
    if (rank_in(group) != 0)
        return;
    MPI_Open_port(MPI_INFO_NULL, port);
    descriptors_without_clients =
        count_entries("/proc/self/fd"); /* once the name is out, one may connect at any moment */
    FILE *file = fopen("port.new", "w");
    CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0 && rename("port.new", path) == 0, "cannot write %s",
          path);
}

static int connect_to(const char *path)
{
    char name[MPI_MAX_PORT_NAME];
    await(path);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(name, sizeof name, file) && fclose(file) == 0, "cannot read %s", path);
    return MPI_Comm_connect(name, MPI_INFO_NULL, 0, group, &inter);
}

static void exercise(MPI_Comm comm)
{
    int size, sum, rank = rank_in(comm);
    MPI_Comm_size(comm, &size);
    CHECK(size <= MOST_RANKS, "too many ranks");
    int outgoing[MOST_RANKS], incoming[MOST_RANKS];
    for (int i = 0; i < size; i++)
        outgoing[i] = rank * size + i;
    CHECK_ERROR(MPI_Alltoall(outgoing, 1, MPI_INT, incoming, 1, MPI_INT, comm), MPI_SUCCESS);
    for (int i = 0; i < size; i++)
        CHECK_EQUAL(incoming[i], i * size + rank);
    CHECK_ERROR(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
    memset(payload, rank, sizeof payload);
    CHECK_ERROR(MPI_Bcast(payload, LONG_MESSAGE, MPI_CHAR, size - 1, comm), MPI_SUCCESS);
    CHECK_EQUAL(payload[LONG_MESSAGE - 1], size - 1);
}

static void merge(void)
{
    CHECK_ERROR(MPI_Intercomm_merge(inter, 0, &group), MPI_SUCCESS);
    CHECK_ERROR(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
    exercise(group);
}

static int size_of_part(MPI_Comm comm, int split_type, MPI_Info info, MPI_Comm *part)
{
    int size;
    CHECK_ERROR(MPI_Comm_split_type(comm, split_type, 0, info, part), MPI_SUCCESS);
    MPI_Comm_size(*part, &size);
    return size;
}

/* Whatever their jobs, the processes with one host's name share memory. */
static void split_by_host(void)
{
    char own[MPI_MAX_PROCESSOR_NAME] = "", all[MOST_RANKS][MPI_MAX_PROCESSOR_NAME] = {""};
    int neighbours = 0, *memory;
    MPI_Comm host;
    MPI_Win win;
    MPI_Get_processor_name(own, &(int){0});
    MPI_Allgather(own, sizeof own, MPI_CHAR, all, sizeof own, MPI_CHAR, group);
    for (int i = 0; i < MOST_RANKS; i++)
        neighbours += strcmp(all[i], own) == 0;
    CHECK_EQUAL(size_of_part(group, MPI_COMM_TYPE_SHARED, MPI_INFO_NULL, &host), neighbours);
    CHECK_ERROR(MPI_Win_allocate_shared(sizeof *memory, 1, MPI_INFO_NULL, host, &memory, &win), MPI_SUCCESS);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

static void enter_session(void)
{
    MPI_Group world;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "world", MPI_INFO_NULL, MPI_ERRORS_RETURN, &group);
    MPI_Group_free(&world);
}

/* Each job has its own process sets. */
static void split_by_set(const char *name, int expected)
{
    MPI_Info info;
    MPI_Comm part;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", name);
    CHECK_EQUAL(size_of_part(group, MPI_COMM_TYPE_RESOURCE_GUIDED, info, &part), expected);
    MPI_Comm_free(&part);
    MPI_Info_free(&info);
}

static void split_by_sets_and_leave_session(void)
{
    split_by_set("mpi://WORLD", world_size);
    split_by_set("mpi://SELF", 1);
    MPI_Session_finalize(&session);
}

static void remake_from_groups(void)
{
    MPI_Group all, halves[2];
    int size, side = rank_in(group) % 2;
    MPI_Comm_size(group, &size);
    MPI_Comm_group(group, &all);
    for (int i = 0; i < 2; i++)
        MPI_Group_range_incl(all, 1, (int[][3]){{i, size - 1, 2}}, &halves[i]);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &group);
    exercise(group);
    MPI_Intercomm_create_from_groups(halves[side], 0, halves[!side], 0, "halves", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                     &inter);
}

/* Only the roots have met. */
static void bridge_worlds(void)
{
    MPI_Comm bridge = inter;
    CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, bridge, 0, 7, &inter), MPI_SUCCESS);
}

/* The sender is lost before it has made its request. */
static void mourn_partitions(void)
{
    MPI_Request request;
    MPI_Precv_init(payload, 2, 1, MPI_CHAR, 0, 0, inter, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    }
    MPI_Request_free(&request);
}

/* A process that only tests hears of the loss too. */
static void mourn_epoch(void)
{
    MPI_Group origins;
    MPI_Win_get_group(window, &origins);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_post(origins, 0, window);
    MPI_Group_free(&origins);
    int error = MPI_SUCCESS;
    for (int is_over = 0; !is_over && !error;)
        error = MPI_Win_test(window, &is_over);
    CHECK_ERROR(error, MPI_ERR_PROC_ABORTED);
}

static void take_plain_step(const char *step)
{
    if (strcmp(step, "accept") == 0)
        CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, group, &inter), MPI_SUCCESS);
    else if (strcmp(step, "close") == 0)
        CHECK_ERROR(MPI_Close_port(port), MPI_SUCCESS);
    else if (strcmp(step, "disconnect") == 0)
        CHECK_ERROR(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
    else if (strcmp(step, "merge") == 0)
        merge();
    else if (strcmp(step, "merge-in-vain") == 0)
        CHECK_ERROR(MPI_Intercomm_merge(inter, 0, &(MPI_Comm){MPI_COMM_NULL}), MPI_ERR_PROC_ABORTED);
    else if (strcmp(step, "hosts") == 0)
        split_by_host();
    else if (strcmp(step, "session") == 0)
        enter_session();
    else if (strcmp(step, "sets") == 0)
        split_by_sets_and_leave_session();
    else if (strcmp(step, "remake") == 0)
        remake_from_groups();
    else if (strcmp(step, "alone") == 0)
        group = MPI_COMM_SELF;
    else if (strcmp(step, "bridge") == 0)
        bridge_worlds();
    else if (strcmp(step, "send") == 0)
        CHECK_ERROR(MPI_Send(payload, 1, MPI_CHAR, 0, 0, inter), MPI_SUCCESS);
    else if (strcmp(step, "offer") == 0)
        MPI_Isend(payload, LONG_MESSAGE, MPI_CHAR, 0, 1, inter, &(MPI_Request){MPI_REQUEST_NULL});
    else if (strcmp(step, "receive") == 0)
        CHECK_ERROR(MPI_Recv(payload, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE), MPI_SUCCESS);
    else if (strcmp(step, "mourn") == 0)
        CHECK_ERROR(MPI_Recv(payload, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    else if (strcmp(step, "mourn-partitions") == 0)
        mourn_partitions();
    else if (strcmp(step, "expose") == 0)
        CHECK_ERROR(MPI_Win_create(payload, 1, 1, MPI_INFO_NULL, group, &window), MPI_SUCCESS);
    else if (strcmp(step, "mourn-epoch") == 0)
        mourn_epoch();
    else if (strcmp(step, "die") == 0)
        (void)raise(SIGKILL);
    else if (strcmp(step, "vanish") == 0)
        _exit(MPI_Finalize());
    else if (strcmp(step, "recount") == 0)
        CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors_without_clients);
    else
        CHECK(0, "there is no step %s", step);
}

/* A step with a colon is for one rank of the world. One with an equals sign names a file. */
static void take_step(const char *step)
{
    if (step[1] == ':' && step[0] - '0' != world_rank)
        return;
    step += step[1] == ':' ? 2 : 0;
    const char *path = strchr(step, '=');
    if (!path++)
        take_plain_step(step);
    else if (strncmp(step, "open=", 5) == 0)
        open_port(path);
    else if (strncmp(step, "connect=", 8) == 0)
        CHECK_ERROR(connect_to(path), MPI_SUCCESS);
    else if (strncmp(step, "refused=", 8) == 0)
        CHECK_ERROR(connect_to(path), MPI_ERR_PORT);
    else if (strncmp(step, "await=", 6) == 0)
        await(path);
    else
        CHECK(strncmp(step, "touch=", 6) == 0 && mknod(path, 0600, 0) == 0, "cannot take the step %s", step);
}

/* With `join` first, it forks, and the two meet over a pair of sockets. */
int main(int argc, char **argv)
{
    int sockets[2] = {-1, -1}, joins = argc > 1 && strcmp(argv[1], "join") == 0;
    CHECK(!joins || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets) == 0, "no sockets");
    pid_t child = joins ? fork() : 0;
    test_start();
    return_errors();
    group = MPI_COMM_WORLD;
    if (joins) {
        CHECK_ERROR(MPI_Comm_join(sockets[!child], &inter), MPI_SUCCESS);
        CHECK_EQUAL(recv(sockets[!child], payload, 1, 0), -1);
    }
    for (int i = 1 + joins; i < argc; i++)
        take_step(argv[i]);
    int status = 0;
    CHECK(!child || (waitpid(child, &status, 0) == child && status == 0), "the child has failed");
    return test_finish();
}
