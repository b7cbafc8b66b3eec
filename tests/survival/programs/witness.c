/* witness MODE: some ranks end, and the others check what they learn. A survivor prints "RANK survives".
 *   kill, exit, crash RANK...   those end so; the others, who have never talked to them, wait for each in MPI_Recv
 *   absent RANK...              the same, for ranks that a script keeps from MPI_Init
 *   fatal RANK...               as kill, with MPI_ERRORS_ARE_FATAL
 *   asleep RANK...              as kill, but the others make no call until the file "go" exists
 *   late RANK...                those exit with 5 after MPI_Finalize
 *   deadlock RANK...            as kill, in the middle of traffic; then the others wait for one another
 *   abort, abort-on-error       rank 1 aborts the communicator of the odd ranks
 *   abort-window, abort-file    the same, by an error on their window or file
 *   abort-on-signal             each aborts MPI_COMM_SELF when it gets SIGTERM
 *   abort-open                  rank 1 aborts alone, by an error in MPI_File_open
 *   abort-in-child              a spawned rank aborts the inter-communicator to rank 1
 *   last                        the rank spawns one, and dies once that one's mpiexec has ended
 *   line HOST...                the newest rank spawns one on each host in turn; the first waits for the death of all
 * others family RANK...              each job loses those ranks, and both jobs learn of all */
#include "survival/programs/survival.h"

#include <string.h>

static char **victims;

static int is_listed(int rank)
{
    for (char **victim = victims; *victim; victim++)
        if (strtol(*victim, NULL, 10) == rank)
            return 1;
    return 0;
}

static void await_death(MPI_Comm comm, int rank)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, rank, 1, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void await_victims(MPI_Comm comm, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (is_listed(rank))
            await_death(comm, rank);
}

static void abort_odd_ranks(const char *way)
{
    MPI_Comm half;
    MPI_Win window = MPI_WIN_NULL;
    MPI_File file = MPI_FILE_NULL;
    int by_error = strcmp(way, "-on-error") == 0;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Comm_set_errhandler(half, by_error && world_rank == 1 ? MPI_ERRORS_ABORT : MPI_ERRORS_ARE_FATAL);
    if (world_rank % 2 && strcmp(way, "-window") == 0) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, half, &window);
        MPI_Win_set_errhandler(window, MPI_ERRORS_ABORT);
    }
    if (world_rank % 2 && strcmp(way, "-file") == 0) {
        MPI_File_open(half, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_set_errhandler(file, MPI_ERRORS_ABORT);
    }
    for (int rank = 0; world_rank == 1 && rank < world_size - 1; rank++)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1 && by_error)
        MPI_Send(NULL, 0, MPI_INT, world_size, 0, half);
    if (world_rank == 1 && window != MPI_WIN_NULL)
        MPI_Win_unlock(0, window);
    if (world_rank == 1 && file != MPI_FILE_NULL)
        MPI_File_read(file, &by_error, 1, MPI_INT, MPI_STATUS_IGNORE);
    if (world_rank == 1)
        MPI_Abort(half, 8);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (world_rank % 2)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, half, MPI_STATUS_IGNORE);
    for (int rank = 1; rank < world_size; rank += 2)
        await_death(MPI_COMM_WORLD, rank);
}

static void abort_on_signal(void)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    CHECK(puts("asleep") >= 0 && fflush(stdout) == 0 && sigwait(&term, &(int){0}) == 0, "cannot wait");
    MPI_Abort(MPI_COMM_SELF, 8);
}

static void abort_in_open(void)
{
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ABORT);
    if (world_rank == 1)
        MPI_File_open(MPI_COMM_SELF, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &(MPI_File){0});
    await_death(MPI_COMM_WORLD, 1);
}

static void spawn_one(char *program, char **arguments, MPI_Info info, MPI_Comm *child)
{
    CHECK_ERROR(MPI_Comm_spawn(program, arguments, 1, info, 0, MPI_COMM_SELF, child, MPI_ERRCODES_IGNORE), MPI_SUCCESS);
}

static void abort_in_child(char **argv, MPI_Comm other)
{
    if (other != MPI_COMM_NULL) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        MPI_Abort(other, 8);
    }
    if (world_rank == 1) {
        spawn_one(argv[0], argv + 1, MPI_INFO_NULL, &other);
        MPI_Comm_set_errhandler(other, MPI_ERRORS_ARE_FATAL);
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    }
    await_death(MPI_COMM_WORLD, 1);
}

/* The child's parent process is its agent, whose parent is the root. */
static void die_last(char **argv, MPI_Comm other)
{
    int root = 0, is_child = other != MPI_COMM_NULL;
    if (is_child) {
        char path[64], line[256];
        (void)snprintf(path, sizeof path, "/proc/%d/stat", getppid());
        FILE *agent = fopen(path, "r");
        CHECK(agent && fgets(line, sizeof line, agent) && fclose(agent) == 0, "no agent");
        root = (int)strtol(strrchr(line, ')') + 3, NULL, 10);
    } else {
        spawn_one(argv[0], argv + 1, MPI_INFO_NULL, &other);
    }
    MPI_Sendrecv_replace(&root, 1, MPI_INT, 0, 0, 0, 0, other, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&other);
    if (is_child)
        return;
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/exe", root);
    while (access(path, F_OK) == 0)
        sleep_microseconds(1000);
    /* With each question the agent also takes one of that root's last messages. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < 30; i++)
        MPI_Lookup_name("none", MPI_INFO_NULL, (char[MPI_MAX_PORT_NAME]){0});
    die_now();
}

static void found_line(char **argv, MPI_Comm parent)
{
    MPI_Comm all = MPI_COMM_SELF, children;
    if (parent != MPI_COMM_NULL)
        MPI_Intercomm_merge(parent, 1, &all);
    int size, rank;
    MPI_Comm_size(all, &size);
    MPI_Comm_rank(all, &rank);
    for (; argv[1 + size]; size++) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", argv[1 + size]);
        MPI_Comm_spawn(argv[0], argv + 1, 1, info, size - 1, all, &children, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
        MPI_Intercomm_merge(children, 0, &all);
    }
    MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
    CHECK(puts("asleep") >= 0 && fflush(stdout) == 0, "cannot write");
    while (rank > 0)
        pause();
    for (int other = 1; other < size; other++)
        await_death(all, other);
}

/* The victims trade messages with all others until they die. */
static void deadlock_after_traffic(void)
{
    if (is_listed(world_rank))
        die_within(20000);
    for (int rank = 0; is_listed(world_rank); rank = (rank + 1) % world_size)
        if (!is_listed(rank))
            MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    for (int rank = 0, value; rank < world_size; rank++)
        while (is_listed(rank) && MPI_Recv(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == 0)
            MPI_Send(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    int next = world_rank;
    do
        next = (next + 1) % world_size;
    while (is_listed(next));
    MPI_Send(NULL, 0, MPI_INT, next, 2, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, next, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Only the control plane can end the wildcard receives, since ranks above 0 have no connection to the other job. */
static void lose_in_both_jobs(char **argv)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, world_size, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
    FILE *met = fopen("met", "a");
    CHECK(met && fputc('.', met) != EOF && fflush(met) == 0, "cannot write");
    while (fseek(met, 0, SEEK_END) == 0 && ftell(met) < 2L * world_size)
        sleep_microseconds(1000);
    (void)fclose(met);
    if (is_listed(world_rank))
        die_now();
    await_death(other, MPI_ANY_SOURCE);
    await_victims(other, world_size);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1, "no mode");
    const char *mode = argv[1];
    victims = argv + 2;
    test_start();
    if (strcmp(mode, "fatal") != 0)
        return_errors();
    if (strcmp(mode, "late") == 0)
        return test_finish() + 5 * is_listed(world_rank);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (strcmp(mode, "abort-on-signal") == 0)
        abort_on_signal();
    else if (strcmp(mode, "abort-open") == 0)
        abort_in_open();
    else if (strcmp(mode, "abort-in-child") == 0)
        abort_in_child(argv, parent);
    else if (strncmp(mode, "abort", 5) == 0)
        abort_odd_ranks(mode + 5);
    if (strcmp(mode, "last") == 0)
        die_last(argv, parent);
    if (strcmp(mode, "line") == 0) {
        found_line(argv, parent);
        return test_finish();
    }
    if (strcmp(mode, "deadlock") == 0)
        deadlock_after_traffic();
    if (strcmp(mode, "family") == 0)
        lose_in_both_jobs(argv);
    if (is_listed(world_rank) && strcmp(mode, "exit") == 0)
        exit(0);
    if (is_listed(world_rank))
        (void)raise(strcmp(mode, "crash") == 0 ? SIGSEGV : SIGKILL);
    if (strcmp(mode, "asleep") == 0)
        puts("asleep");
    while (strcmp(mode, "asleep") == 0 && access("go", F_OK) != 0)
        sleep_microseconds(1000);
    await_victims(MPI_COMM_WORLD, world_size);
    printf("%d survives\n", world_rank);
    return test_finish();
}
