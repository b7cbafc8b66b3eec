/* profiled WAY: makes known calls for mpiexec --report, or crashes for a debugger. Each rank first says who it is. */
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGES = 100, MESSAGE_BYTES = 1024, NAP_MICROSECONDS = 500000 };

static int rank, size;
static jmp_buf escape;

static void send_messages(void)
{
    static char bytes[MESSAGE_BYTES];
    for (int i = 0; i < MESSAGES; i++)
        if (rank == 0)
            MPI_Send(bytes, MESSAGE_BYTES, MPI_CHAR, size - 1, 0, MPI_COMM_WORLD);
        else if (rank == size - 1)
            MPI_Recv(bytes, MESSAGE_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void wait_for_sleeper(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        usleep(NAP_MICROSECONDS);
    MPI_Barrier(MPI_COMM_WORLD); /* the line to be named */
    fflush(stdout);              /* a tail call would leave no frame */
}

static void *receive(void *unused)
{
    MPI_Recv(NULL, 0, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void wait_in_two_threads(void)
{
    pthread_t thread;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        pthread_create(&thread, NULL, receive, NULL);
        receive(NULL);
        pthread_join(thread, NULL);
        return;
    }
    usleep(NAP_MICROSECONDS);
    for (int i = 0; i < 2; i++)
        MPI_Send(NULL, 0, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
}

static int call_from_callback(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    return MPI_Barrier(comm);
}

static void jump_out(MPI_Comm *comm, int *error, ...)
{
    (void)comm, (void)error;
    longjmp(escape, 1);
}

static void use_callbacks(void)
{
    int key;
    MPI_Errhandler handler;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_from_callback, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!setjmp(escape))
        MPI_Send(NULL, -1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

__attribute__((noinline)) static void crash_here(void)
{
    if (rank == 1)
        raise(SIGSEGV);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void await_gate(void)
{
    while (access("gate", F_OK) != 0)
        usleep(10000);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"messages", send_messages},  {"sleeper", wait_for_sleeper}, {"threads", wait_in_two_threads},
                {"callbacks", use_callbacks}, {"crash", crash_here},         {"gate", await_gate}};
    int level, is_inter, topology;
    char host[256];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_test_inter(MPI_COMM_WORLD, &is_inter);
    MPI_Topo_test(MPI_COMM_WORLD, &topology);
    gethostname(host, sizeof host);
    printf("rank %d %s %d\n", rank, host, getpid());
    fflush(stdout);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (argc > 1 && strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    return MPI_Finalize();
}
