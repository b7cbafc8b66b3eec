/* An intermediate process spawns the command and exits. It shares this memory, and has no exit signal, so only a wait
 * with __WALL sees it. The command itself cannot be started that way, since exec restores SIGCHLD. */
#include "dynamic/spawn.h"

#include "base/memory.h"
#include "base/process.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* For posix_spawn, and for the loader's lazy binding of it. */
enum { STACK_BYTES = 64 << 10 };

struct spawn_arguments {
    char *const *command;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
};

static int run_intermediate(void *argument)
{
    struct spawn_arguments *spawn = argument;
    return posix_spawn(NULL, spawn->command[0], &spawn->files, &spawn->attributes, spawn->command, environ);
}

/* qemu-user makes no child without SIGCHLD. Takes that signal back, unless it turns out to be another child's. */
static void withdraw_signal(pid_t child)
{
    sigset_t wanted;
    siginfo_t info;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    if (sigtimedwait(&wanted, &info, &(struct timespec){0}) == SIGCHLD && info.si_pid != child)
        kill(getpid(), SIGCHLD);
}

static int spawn_through_intermediate(struct spawn_arguments *spawn)
{
    sigset_t usual = process_block_signals(); /* the program's handlers must not run in the intermediate */
    char *stack = allocate(STACK_BYTES, 1);
    int status;
    pid_t pid = clone(run_intermediate, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, spawn);
    bool signals = pid < 0 && errno == EINVAL;
    if (signals)
        pid = clone(run_intermediate, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, spawn);
    int error = pid < 0 || waitpid(pid, &status, __WALL) < 0 ? errno : WEXITSTATUS(status);
    if (signals)
        withdraw_signal(pid);
    free(stack);
    process_restore_signals(&usual);
    return error;
}

int orphan_start(char *const command[], int input)
{
    struct spawn_arguments spawn = {.command = command};
    sigset_t signals;
    posix_spawnattr_init(&spawn.attributes);
    posix_spawnattr_setflags(&spawn.attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&spawn.attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    posix_spawnattr_setsigdefault(&spawn.attributes, &signals);
    posix_spawn_file_actions_init(&spawn.files);
    int error = posix_spawn_file_actions_adddup2(&spawn.files, input, STDIN_FILENO);
    if (!error)
        error = spawn_through_intermediate(&spawn);
    posix_spawn_file_actions_destroy(&spawn.files);
    posix_spawnattr_destroy(&spawn.attributes);
    return error;
}
