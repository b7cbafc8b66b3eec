/* Fails if MPI_Init changes a signal's handler, the mask, the thread's name, or the environment. Tutti's own handler
 * for crashes is left aside. */
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct surroundings {
    void (*handlers[NSIG])(int);
    int blocked[NSIG], variables;
    char name[16], **environment;
};

static void survey(struct surroundings *surroundings)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        Dl_info home;
        bool is_tuttis = dladdr(action.sa_handler, &home) && strstr(home.dli_fname, "libmpi");
        surroundings->handlers[number] = is_tuttis ? SIG_DFL : action.sa_handler;
        surroundings->blocked[number] = sigismember(&mask, number);
    }
    while (environ[surroundings->variables])
        surroundings->variables++;
    surroundings->environment = environ;
    prctl(PR_GET_NAME, surroundings->name);
}

int main(void)
{
    static struct surroundings before, after;
    survey(&before);
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    survey(&after);
    MPI_Finalize();
    const char *change = memcmp(before.handlers, after.handlers, sizeof after.handlers) != 0 ? "a handler"
                         : memcmp(before.blocked, after.blocked, sizeof after.blocked) != 0  ? "the mask"
                         : before.variables != after.variables || before.environment != after.environment
                             ? "the environment"
                         : strcmp(before.name, after.name) != 0 ? "the name"
                                                                : NULL;
    if (change)
        fprintf(stderr, "%s has changed\n", change);
    return change != NULL;
}
