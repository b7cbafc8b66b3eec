/* resident STEP...: takes these steps in order, so that a script can save the job between them. "RANK:STEP" is for one.
 *   init, finalize, session, end-session
 *   await=FILE   makes FILE.RANK, and sleeps outside MPI until FILE exists
 *   meet         sums the ranks, on a new communicator; barrier only waits
 *   port, close, publish, unpublish, spawn, disconnect, open=PATH, shut
 *   clock        a thread reads MPI_Wtime from now on, which must neither go back nor leap
 *   fork         leaves a child that sleeps
 *   meddle       requires that a forked child has new descriptors and dies of SIGTERM; then handles that signal
 *   terminate    requires that handler, puts back the one that it found, and raises the signal
 *   where        prints the host's name, as both calls give it
 *   threads=N    requires that the process has so many
 *   system=COMMAND, abort, crash, die, hang
 *   survive      shrinks the world, and prints its size */
#include "launcher/programs/require.h"

#include <dirent.h>
#include <fcntl.h>
#include <mpi.h>

#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static MPI_Comm world, of_session, other;
static MPI_Session session;
static char port[MPI_MAX_PORT_NAME], *program;
static int device;
static atomic_bool is_over;

static void begin_session(void)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "resident", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &of_session);
    world = of_session;
    MPI_Group_free(&group);
}

static void await(const char *file)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%d", file, rank);
    close(creat(name, 0600));
    while (access(file, F_OK) != 0)
        usleep(5000);
}

static void meet(void)
{
    MPI_Comm copy;
    int size, sum;
    MPI_Comm_dup(world, &copy);
    MPI_Comm_size(copy, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, copy);
    require(sum == size * (size - 1) / 2, "the sum is wrong");
    MPI_Comm_free(&copy);
}

static void *read_clock(void *unused)
{
    double before = MPI_Wtime();
    while (!is_over) {
        usleep(100);
        double now = MPI_Wtime();
        require(now >= before, "MPI_Wtime has gone back");
        require(now < before + 1000, "MPI_Wtime has leapt");
        before = now;
    }
    return unused;
}

static void say_where(void)
{
    char name[MPI_MAX_PROCESSOR_NAME], value[MPI_MAX_INFO_VAL + 1];
    int length, found, room = sizeof value;
    MPI_Get_processor_name(name, &length);
    MPI_Info_get_string(MPI_INFO_ENV, "host", &room, value, &found);
    printf("%d is on %s %s\n", rank, name, found ? value : "");
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        count += *entry->d_name != '.';
    if (tasks)
        closedir(tasks);
    return count;
}

/* The kernel lists a thread for a moment after it has been joined. */
static void require_threads(long count)
{
    for (int tries = 0; tries < 2000 && count_threads() != count; tries++)
        usleep(5000);
    require(count_threads() == count, "the number of threads is wrong");
}

static void survive(void)
{
    int size;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    require(MPI_Barrier(world) != MPI_SUCCESS, "no death was noticed");
    MPIX_Comm_revoke(world);
    require(MPIX_Comm_shrink(world, &world) == MPI_SUCCESS, "cannot shrink");
    MPI_Comm_size(world, &size);
    printf("%d remain\n", size);
}

static void leave_child(void)
{
    if (fork() != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        pause();
}

static void (*former_handler)(int);

static void meddle(void)
{
    int descriptors[32], status;
    for (int i = 0; i < 32; i++)
        descriptors[i] = dup(STDOUT_FILENO);
    pid_t child = fork();
    for (int i = 0; i < 32; i++)
        if (close(descriptors[i]) != 0)
            _exit(1);
    if (child == 0)
        _exit(raise(SIGTERM));
    require(waitpid(child, &status, 0) == child && (!WIFEXITED(status) || !WEXITSTATUS(status)),
            "the child has lost a descriptor");
    require(WIFSIGNALED(status), "the child has outlived SIGTERM");
    former_handler = signal(SIGTERM, _exit);
}

static void take(const char *step, const char *argument)
{
#define IS(name) (strncmp(step, name, strlen(name)) == 0)
    int provided;
    pthread_t thread;
    if (IS("init")) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        MPI_Comm_get_parent(&other);
        world = MPI_COMM_WORLD;
    } else if (IS("finalize")) {
        MPI_Finalize();
    } else if (IS("session")) {
        begin_session();
    } else if (IS("end-session")) {
        MPI_Comm_free(&of_session);
        MPI_Session_finalize(&session);
    } else if (IS("await")) {
        await(argument);
    } else if (IS("meet")) {
        meet();
    } else if (IS("barrier")) {
        MPI_Barrier(world);
    } else if (IS("port")) {
        MPI_Open_port(MPI_INFO_NULL, port);
    } else if (IS("close")) {
        MPI_Close_port(port);
    } else if (IS("publish")) {
        snprintf(port, sizeof port, "resident-%d", getpid());
        MPI_Publish_name(port, MPI_INFO_NULL, port);
    } else if (IS("unpublish")) {
        MPI_Unpublish_name(port, MPI_INFO_NULL, port);
    } else if (IS("spawn")) {
        MPI_Comm_spawn(program, (char *[]){"init", "disconnect", "finalize", NULL}, 1, MPI_INFO_NULL, 0, world, &other,
                       MPI_ERRCODES_IGNORE);
    } else if (IS("disconnect")) {
        MPI_Comm_disconnect(&other);
    } else if (IS("open")) {
        require((device = open(argument, O_RDONLY)) >= 0, "cannot open the device");
    } else if (IS("shut")) {
        close(device);
    } else if (IS("clock")) {
        require(pthread_create(&thread, NULL, read_clock, NULL) == 0 && pthread_detach(thread) == 0, "no thread");
    } else if (IS("fork")) {
        leave_child();
    } else if (IS("meddle")) {
        meddle();
    } else if (IS("terminate")) {
        require(signal(SIGTERM, former_handler) == _exit, "the handler was displaced");
        raise(SIGTERM);
    } else if (IS("where")) {
        say_where();
    } else if (IS("threads")) {
        require_threads(strtol(argument, NULL, 10));
    } else if (IS("system")) {
        require(system(argument) == 0, "the command has failed");
    } else if (IS("abort")) {
        MPI_Abort(world, 42);
    } else if (IS("crash")) {
        raise(SIGSEGV);
    } else if (IS("die")) {
        raise(SIGKILL);
    } else if (IS("hang")) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
    } else {
        require(IS("survive"), "there is no such step");
        survive();
    }
}

int main(int argc, char **argv)
{
    const char *given = getenv("TUTTI_RANK");
    rank = given ? (int)strtol(given, NULL, 10) : 0;
    program = argv[0];
    for (int i = 1; i < argc; i++) {
        char *step;
        long only = strtol(argv[i], &step, 10);
        if (step == argv[i] || (*step++ == ':' && only == rank))
            take(step, strchr(step, '=') ? strchr(step, '=') + 1 : "");
    }
    is_over = true;
    return 0;
}
