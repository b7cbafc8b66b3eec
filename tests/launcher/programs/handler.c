/* handler crash|timer: signal handlers that call MPI, in a process where a second thread has used it too. */
#include "mpi/check.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

static MPI_Comm comm;
static volatile sig_atomic_t ticks;

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): real handlers do this */
static void report_crash(int signal)
{
    char text[MPI_MAX_ERROR_STRING];
    int rank, length;
    MPI_Comm_rank(comm, &rank);
    MPI_Error_string(MPI_ERR_OTHER, text, &length);
    MPI_Comm_get_name(MPI_COMM_WORLD, text, &length);
    dprintf(STDOUT_FILENO, "rank %d of %s caught %d\n", rank, text, signal);
    MPI_Abort(comm, 42);
}

static void tick(int signal)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int rank, size, length;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Get_processor_name(host, &length);
    CHECK(rank == world_rank && size == world_size, "the handler of signal %d got wrong answers", signal);
    ticks++;
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* It also grows the table of handles under the handler. */
static void *make_objects(void *unused)
{
    enum { COUNT = 5000 };
    MPI_Datatype types[COUNT];
    do {
        for (int i = 0; i < COUNT; i++)
            MPI_Type_dup(MPI_INT, &types[i]);
        for (int i = 0; i < COUNT; i++)
            MPI_Type_free(&types[i]);
    } while (ticks > 0 && ticks < 2000);
    return unused;
}

static void *read_for_ever(void *stream)
{
    char line[8];
    return fgets(line, sizeof line, stream);
}

/* MPI_Abort has to flush the first stream, and must not wait for the second, whose lock the reader keeps. */
static void open_streams(void)
{
    int ends[2];
    pthread_t reader;
    FILE *log = fopen("log", "w"), *input = pipe(ends) == 0 ? fdopen(ends[0], "r") : NULL;
    CHECK(log && input && fputs("unflushed\n", log) >= 0, "no streams");
    pthread_create(&reader, NULL, read_for_ever, input);
    for (; ftrylockfile(input) == 0; sleep_microseconds(1000))
        funlockfile(input);
}

int main(int argc, char **argv)
{
    int provided, crashes = strcmp(argv[argc - 1], "crash") == 0;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_crash}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
    ticks = !crashes;
    if (!crashes)
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    pthread_create(&thread, NULL, make_objects, NULL);
    if (!crashes)
        make_objects(NULL);
    pthread_join(thread, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    if (crashes && world_rank == 1) {
        open_streams();
        MPI_Send(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8, MPI_BYTE, 1, 0, comm);
    }
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    return test_finish();
}
