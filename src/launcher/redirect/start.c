/* If the loader has given the program another MPI, starts the program again with Tutti's stubs preloaded.
 *
 * This runs before every other constructor (-z initfirst), so nothing of the program happens twice. For the same reason
 * it calls no function that needs the C library initialised, or that a sanitizer intercepts. */
#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/stubs.h"

#include <sys/auxv.h>

#pragma weak _r_debug /* only glibc has it */

/* What this and earlier starts of the program preload: some tens of bytes for each soname that Tutti serves. */
static char preloads[PATH_MAX];

/* Children must not inherit them, since they may need another ABI. */
static void take_preloads(char *list)
{
    if (!list)
        return;
    for (char previous = ':'; *list && !(previous == ':' && text_after(list, REDIRECT_STUB "libmpi"));)
        previous = *list++; /* valgrind puts its own in front */
    const char *rest = list;
    for (size_t i = 0; *rest && !text_after(rest, PRELOADS_END); rest++)
        if (i < sizeof preloads - 1)
            preloads[i++] = *rest;
    for (rest += *rest ? sizeof PRELOADS_END - 1 : 0; *list; list++)
        *list = (char)(*rest ? *rest++ : '\0');
}

static bool add_preload(const char *name)
{
    if (!name || list_has(preloads, name))
        return false;
    size_t length = JOIN(NULL, 0, preloads);
    return JOIN(preloads + length, sizeof preloads - length, length ? ":" : "", name) < sizeof preloads - length;
}

/* Returns whether it has added a preload. A library that is still there after its stub was asked for by its path, which
 * no soname answers. Then the real library goes before it, and takes all calls. */
static bool replace(const char *path)
{
    char stub_path[PATH_MAX];
    struct elf_file library, stub;
    elf_open(&library, path);
    bool has_stub = find_stub(&library, stub_path);
    elf_close(&library);
    if (!has_stub || add_preload(base_name(stub_path)))
        return has_stub;
    elf_open(&stub, stub_path);
    bool is_added = add_preload(elf_name(&stub, DT_NEEDED));
    elf_close(&stub);
    return is_added;
}

/* The name that the program was started by gives the process its name, but may be that of a script. */
static const char *own_file(void)
{
    const char *name = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    struct elf_file file;
    elf_open(&file, name);
    elf_close(&file);
    return file.count ? name : "/proc/self/exe";
}

/* Reads as much as fits, and returns the size of the whole. */
static size_t read_command_line(char *text, size_t room)
{
    char spare[256];
    size_t size = 0;
    long descriptor = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC), got;
    while ((got = syscall(SYS_read, descriptor, size < room ? text + size : spare,
                          size < room ? room - size : sizeof spare)) > 0)
        size += (size_t)got;
    syscall(SYS_close, descriptor);
    return size;
}

/* When the command is `ld.so PROGRAM`, the loader has taken its own words off the arguments. */
static void start_loader_again(char *const *environment)
{
    size_t size = read_command_line(NULL, 0), count = 0;
    char *text = __builtin_alloca(size);
    if (!size || read_command_line(text, size) != size)
        return;
    for (size_t i = 0; i < size; i++)
        count += !text[i]; // NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult): it cannot see `syscall` write
    char **arguments = __builtin_alloca((count + 1) * sizeof *arguments);
    for (size_t i = 0; i < count; i++, text += JOIN(NULL, 0, text) + 1)
        arguments[i] = text;
    arguments[count] = NULL;
    syscall(SYS_execve, "/proc/self/exe", arguments, environment);
}

static bool is_under_valgrind(void)
{
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        if (text_after(base_name(object->l_name), "vgpreload_core"))
            return true;
    return false;
}

/* glibc passes these to constructors. */
__attribute__((constructor)) static void start(int count UNUSED, char **arguments, char **environment)
{
    const char *lib = &_r_debug ? environment_value(environment, REDIRECT_VARIABLE "=") : NULL;
    if (!lib)
        return;
    const char *search_path = environment_value(environment, "LD_LIBRARY_PATH="), *other = NULL;
    JOIN(redirect_lib, sizeof redirect_lib, lib);
    JOIN(redirect_search_path, sizeof redirect_search_path, search_path ? search_path : "");
    /* Where valgrind follows a second start, its launcher runs in between, and must pass them on. */
    if (!*arguments || !text_after(base_name(*arguments), "valgrind"))
        take_preloads(environment_value(environment, "LD_PRELOAD="));
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        if (may_be_other_mpi(object->l_name) && replace(object->l_name))
            other = base_name(object->l_name);
    if (!other)
        return;
    if (is_under_valgrind())
        say("this program starts again to replace ", other, ", and valgrind follows only with --trace-children=yes");
    char *const *completed = COMPLETED(environment, preloads);
    if (getauxval(AT_BASE))
        syscall(SYS_execve, own_file(), arguments, completed);
    else
        start_loader_again(completed);
    say("this program has loaded ", other, ", and cannot start again with Tutti in its place" REDIRECT_WAY_OUT);
    syscall(SYS_exit_group, 1);
}
