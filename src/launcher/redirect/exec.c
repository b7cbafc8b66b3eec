/* Redirects the programs that this one starts, even after `env LD_PRELOAD=libjemalloc.so.2` has replaced the module.
 * The C library's functions do not call one another through their public names, so each has its own wrapper. */
#include "base/compiler.h"
#include "launcher/redirect/boundary.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/start.h"
#include "launcher/redirect/texts.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    void *execve, *execvpe, *fexecve, *posix_spawn, *posix_spawnp;
} next;

/* Done early, since dlsym takes a lock, and exec may be called in a signal handler. */
__attribute__((constructor)) static void find_next(void)
{
    next.execve = dlsym(RTLD_NEXT, "execve");
    next.execvpe = dlsym(RTLD_NEXT, "execvpe");
    next.fexecve = dlsym(RTLD_NEXT, "fexecve");
    next.posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    next.posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

/* Another library's constructor may be earlier still. */
#define NEXT(name) ((__typeof__(name) *)(next.name ? next.name : dlsym(RTLD_NEXT, #name)))

/* Declares `redirected`, the environment for the program. */
#define REDIRECT(program, folders, environment)                                                         \
    struct boundary boundary = {program, arguments, environment, start_variables, start_hides_tutti()}; \
    char *const *crossed = CROSSED(&boundary);                                                          \
    char preloads[PRELOADS_BYTES];                                                                      \
    environment_preloads(COMPLETED(crossed, ""), program, folders, preloads);                           \
    char *const *redirected = COMPLETED(crossed, preloads)

static const char *search_path(void)
{
    const char *folders = environment_value(environ, "PATH=");
    return folders ? folders : "/bin:/usr/bin";
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names are reserved ones
EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    REDIRECT(path, NULL, environment);
    return NEXT(execve)(path, arguments, redirected);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    REDIRECT(name, search_path(), environment);
    return NEXT(execvpe)(name, arguments, redirected);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    REDIRECT("", NULL, environment);
    return NEXT(fexecve)(descriptor, arguments, redirected);
}

EXPORTED int posix_spawn(pid_t *restrict child, const char *restrict path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *restrict attributes, char *const arguments[restrict],
                         char *const environment[restrict])
{
    REDIRECT(path, NULL, environment);
    return NEXT(posix_spawn)(child, path, actions, attributes, arguments, redirected);
}

EXPORTED int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])
{
    REDIRECT(name, search_path(), environment);
    return NEXT(posix_spawnp)(child, name, actions, attributes, arguments, redirected);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *name, const char *first, va_list *rest, bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, *rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = __builtin_alloca(count * sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i] = i ? va_arg(*rest, char *) : (char *)first;
    return exec(name, arguments, has_environment ? va_arg(*rest, char **) : environ);
}

EXPORTED int execl(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execve, path, first, &rest, false);
    va_end(rest);
    return result;
}

EXPORTED int execle(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execve, path, first, &rest, true);
    va_end(rest);
    return result;
}

EXPORTED int execlp(const char *name, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execvpe, name, first, &rest, false);
    va_end(rest);
    return result;
}

/* These two start a shell with the program's own environment, which other threads may be reading. So where that lacks
 * something, the command first exports it. Returns the bytes that the new command needs. */
static size_t join_command(char *text, size_t room, char *const *completed, const char *command)
{
    size_t length = 0;
#define ADD(part) (length += JOIN(room ? text + length : NULL, room ? room - length : 0, part))
    for (; *completed; completed++) {
        char *const *old = environ;
        while (old && *old && *old != *completed)
            old++;
        if (old && *old)
            continue;
        ADD("export '");
        for (const char *letter = *completed; *letter; letter++)
            ADD((*letter == '\'' ? "'\\''" : (const char[]){*letter, '\0'}));
        ADD("'; ");
    }
    return ADD(command) + 1;
}

#define REDIRECT_SHELL(command)                                               \
    struct boundary boundary = {"sh", NULL, environ, start_variables, false}; \
    char *const *crossed = CROSSED(&boundary);                                \
    char *const *completed = COMPLETED(crossed, "");                          \
    if ((command) && completed != environ) {                                  \
        size_t room = join_command(NULL, 0, completed, command);              \
        char *text = __builtin_alloca(room);                                  \
        join_command(text, room, completed, command);                         \
        (command) = text;                                                     \
    }

EXPORTED int system(const char *command)
{
    REDIRECT_SHELL(command)
    return ((__typeof__(system) *)dlsym(RTLD_NEXT, "system"))(command);
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    REDIRECT_SHELL(command)
    return ((__typeof__(popen) *)dlsym(RTLD_NEXT, "popen"))(command, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
