/* crasher WAY [all]: rank 1 crashes in that way, or every rank does. */
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, no_sanitize("address", "undefined"))) static

static volatile int steps;
static int *volatile nowhere;
static void (*volatile no_function)(void);
static struct sigaction earlier;
static sigjmp_buf recovery;

FRAME void *store(void *address)
{
    *(volatile int *)address = 1; /* the store */
    return address;
}

FRAME int recurse(int depth) // NOLINT(misc-no-recursion)
{
    volatile int locals[16] = {depth};
    return steps < 0 ? 0 : recurse(depth + 1) + locals[0];
}

/* The unwinder crashes on this. */
FRAME void smash(void)
{
    memset(__builtin_frame_address(0), 0x55, 256);
    abort();
}

/* With a second thread, malloc holds a lock when it finds the damage. */
FRAME void spoil_heap(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, store, &(int){0});
    pthread_join(thread, NULL);
    volatile char *volatile block = malloc(100000);
    for (int i = 0; i < 100064; i++)
        block[i] = 0x55;
    nowhere = malloc(100000 + steps);
}

static void leave(int signal)
{
    _exit(signal);
}

/* As a virtual machine does. */
static void recover_or_pass_on(int signal, siginfo_t *info, void *context)
{
    if (steps++ == 0)
        siglongjmp(recovery, 1);
    earlier.sa_sigaction(signal, info, context);
}

/* As a crash reporter does. */
static void pass_on_and_abort(int signal, siginfo_t *info, void *context)
{
    earlier.sa_sigaction(signal, info, context);
    if (write(STDOUT_FILENO, "reported\n", 9) > 0)
        abort();
}

static void set_late_handlers(const char *way)
{
    if (strcmp(way, "reporter") == 0)
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on_and_abort, .sa_flags = SA_SIGINFO | SA_NODEFER},
                  &earlier);
    if (strcmp(way, "modest") == 0 && sigaction(SIGSEGV, NULL, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
        signal(SIGSEGV, leave);
}

static void crash_child(void)
{
    int status = 0;
    if (fork() == 0)
        store(nowhere);
    wait(&status);
    printf("child %d\n", WTERMSIG(status));
    fflush(stdout);
    abort();
}

FRAME void crash(const char *way)
{
    pthread_t thread;
    set_late_handlers(way);
    if (strcmp(way, "forked") == 0)
        crash_child();
    if (strcmp(way, "chained") == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover_or_pass_on, .sa_flags = SA_SIGINFO}, &earlier);
        if (!sigsetjmp(recovery, 1))
            store(nowhere);
        puts("recovered");
    }
    if (strcmp(way, "restored") == 0)
        signal(SIGSEGV, signal(SIGSEGV, SIG_IGN));
    if (strcmp(way, "thread") == 0 && pthread_create(&thread, NULL, store, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(way, "overflow") == 0)
        steps = recurse(0);
    if (strcmp(way, "call") == 0)
        no_function();
    if (strcmp(way, "smash") == 0)
        smash();
    if (strcmp(way, "heap") == 0)
        spoil_heap();
    if (strcmp(way, "library") == 0)
        MPI_Pack((void *)8, 1000, MPI_INT, (int[1000]){0}, 4000, &(int){0}, MPI_COMM_SELF);
    if (strcmp(way, "bus") == 0)
        nowhere = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0);
    if (*way <= '9')
        raise((int)strtol(way, NULL, 10));
    store(nowhere); /* the call */
    steps++;
}

int main(int argc, char **argv)
{
    int rank;
    if (strcmp(argv[1], "handled") == 0)
        signal(SIGSEGV, leave);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(argv[1], "finalized") == 0) {
        MPI_Finalize();
        return rank == 1 && store(nowhere);
    }
    if (rank == 1 || argc > 2)
        crash(argv[1]);
    return MPI_Finalize();
}
