/* The program of a job: where it is, and what makes it load Tutti. */
#include "launcher/program/program.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/tree.h"
#include "base/words.h"
#include "launcher/program/abi_detection.h"
#include "launcher/program/redirected.h"
#include "launcher/redirect/boundary.h"
#include "launcher/redirect/elf_names.h"
#include "launcher/redirect/texts.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return access(name, F_OK) == 0 ? duplicate_text(name) : NULL;
    const char *search = getenv("PATH");
    char *folders = format_text("%s:", search ? search : "/bin:/usr/bin"), *path = NULL;
    for (char *rest = folders; rest && !path;) {
        const char *folder = strsep(&rest, ":");
        path = format_text("%s/%s", *folder ? folder : ".", name);
        if (!is_program(path)) {
            free(path);
            path = NULL;
        }
    }
    free(folders);
    return path;
}

char **program_as_script(const char *path, char **command)
{
    char start[128];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = read(file, start, sizeof start);
    close(file);
    const char *zero = length > 0 ? memchr(start, '\0', (size_t)length) : NULL;
    if (length < 0 || (zero && !memchr(start, '\n', (size_t)(zero - start))))
        return NULL;
    struct words words = words_copy((char *[]){"/bin/sh", "--", (char *)path, NULL});
    while (*++command)
        words_add(&words, *command);
    return words.items;
}

/* mpicc puts the tree's lib/ in the run path, which only LD_LIBRARY_PATH can override. It does so also for a program
 * without MPI, which may start any other. */
static bool links_tutti(const char *path, const char *lib)
{
    struct elf_file file;
    elf_open(&file, path);
    const char *run_path = elf_name(&file, DT_RUNPATH);
    bool has_path = run_path && strcmp(run_path, lib) == 0;
    elf_close(&file);
    return has_path && !getenv("LD_LIBRARY_PATH") && abi_is_standard(path);
}

static bool runs_its_argument(const char *path)
{
    return list_has("env nice nohup numactl stdbuf taskset time timeout valgrind", basename(path));
}

/* Returns whether it links an MPI that Tutti replaces. */
static bool die_if_unservable(const char *path, char **command)
{
    struct detected_abi abi = abi_detect(path);
    char *next = NULL;
    if (abi.refusal)
        die("cannot run '%s': %s", path, abi.refusal);
    while (!next && runs_its_argument(path) && *++command)
        if (!strchr(*command, '/') || is_program(*command))
            next = program_find(*command);
    if (next)
        die_if_unservable(next, command);
    free(next);
    return abi.family;
}

/* What an image holds cannot be seen. Behind other commands, a program without MPI is common. */
void program_refuse_obstacles(const char *path, char **command)
{
    const char *way_out = boundary_obstacle(path, command, environ);
    bool is_engine = list_has(BOUNDARY_ENGINES, basename(path)), may_use_mpi = is_engine;
    while (way_out && !may_use_mpi && *++command) {
        char *program = program_find(*command);
        struct detected_abi abi = program ? abi_detect(program) : (struct detected_abi){0};
        may_use_mpi = abi.family || abi.is_static || abi.refusal;
        free(abi.refusal);
        free(program);
    }
    if (way_out && may_use_mpi && !(is_engine && settings.redirect == REDIRECT_NEVER))
        die("cannot run %s" BOUNDARY_OBSTACLE "%s%s", basename(path), way_out,
            is_engine ? ". For a program without MPI, --set redirect=never turns this check off" : "");
}

bool program_redirect(const char *path, char **command)
{
    if (settings.redirect == REDIRECT_NEVER)
        return false;
    const char *mix = abi_find_mix(path);
    if (mix)
        die("cannot run '%s': %s", path, mix);
    char *lib = tree_path("lib");
    bool is_own = links_tutti(path, lib);
    bool uses_tutti = is_own || die_if_unservable(path, command);
    if (settings.redirect == REDIRECT_ALWAYS || !is_own) {
        if (strpbrk(lib, ":;"))
            die("the loader cannot use %s, because of the colon or semicolon; move Tutti to a path without one", lib);
        environ = redirected_environment(environ, path);
    }
    free(lib);
    return uses_tutti;
}

const char *program_advice(int error)
{
    switch (error) {
    case ENOENT:
        return "; the interpreter or loader that it names is missing (has a script CRLF line ends?)";
    case EACCES:
        return "; it must be a file that may be executed (chmod +x)";
    case ENOEXEC:
        return "; it must be a program for this processor, or a script";
    default:
        return "";
    }
}
