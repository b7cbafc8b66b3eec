/* Takes the preloaded stubs out of the environment. If the loader has given the program another MPI all the same,
 * starts it again with more. That happens where the module has not seen the exec, as for valgrind or a script's
 * interpreter.
 *
 * This runs before every other constructor (-z initfirst), so nothing of the program happens twice. For the same reason
 * it calls no function that needs the C library initialised, or that a sanitizer intercepts. */
#include "launcher/redirect/start.h"

#include "launcher/redirect/boundary.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/search.h"
#include "launcher/redirect/texts.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#pragma weak _r_debug /* only glibc has it */

char start_lib[PATH_MAX], start_library_path[ARG_MAX];

char **start_variables;

static char preloads[PRELOADS_BYTES];
static uint64_t first_root;

static void print_error(const char *before, const char *name, const char *after)
{
    char line[NAME_MAX + 256];
    size_t length = JOIN(line, sizeof line, "tutti: ", before, name, after, "\n");
    syscall(SYS_write, STDERR_FILENO, line, length < sizeof line ? length : sizeof line - 1);
}

void refuse_if_mpi(const struct elf_file *library)
{
    const char *soname = elf_name(library, DT_SONAME);
    if (!soname || !is_mpi_soname(soname))
        return;
    print_error("this program loads ", soname, REDIRECT_UNKNOWN REDIRECT_WAY_OUT);
    syscall(SYS_exit_group, 1);
}

/* Takes the stubs out of LD_PRELOAD, since children may need another ABI. The bytes after the new end are not zeroed:
 * at two null bytes in a row, the sanitizers stop reading their options from /proc/self/environ. */
static void take_preloads(char *list)
{
    for (char previous = ':'; list && *list && !(previous == ':' && text_after(list, REDIRECT_STUB "libmpi"));)
        previous = *list++; /* valgrind puts its own in front */
    size_t length = list ? length_before(list, *PRELOADS_END) : 0;
    const char *rest = length && length < sizeof preloads ? text_after(list + length, PRELOADS_END) : NULL;
    if (!rest)
        return;
    JOIN(preloads, length + 1, list);
    JOIN(list, SIZE_MAX, rest);
}

/* Returns whether it has added a preload. A library that is still loaded although its stub was preloaded is needed by
 * its path, not its soname. Then Tutti's real library is preloaded, so that its symbols are found first. */
static bool replace(const char *path)
{
    char stub_path[PATH_MAX];
    struct elf_file library, stub;
    elf_open(&library, path);
    bool has_stub = stub_find(start_lib, &library, stub_path);
    if (!has_stub)
        refuse_if_mpi(&library);
    elf_close(&library);
    if (!has_stub || list_add(preloads, sizeof preloads, base_name(stub_path)))
        return has_stub;
    elf_open(&stub, stub_path);
    const char *real = elf_name(&stub, DT_NEEDED);
    bool is_added = real && list_add(preloads, sizeof preloads, real);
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
    for (size_t i = 0; i < count; i++, text += length_before(text, '\0') + 1)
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

static uint64_t identify_root(void)
{
    struct statx root;
    if (syscall(SYS_statx, AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_INO, &root) != 0)
        return 0;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it cannot see `syscall` write
    return mix64(root.stx_ino) ^ root.stx_dev_major ^ (uint64_t)root.stx_dev_minor << 32;
}

static bool runs(char *path)
{
    long child = syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    if (child == 0) {
        syscall(SYS_close, STDERR_FILENO);
        syscall(SYS_execve, path, (char *[]){path, NULL}, (char *[]){NULL});
        syscall(SYS_exit_group, 1);
    }
    int status = 1;
    if (child > 0)
        syscall(SYS_wait4, child, &status, 0, NULL);
    return status == 0;
}

bool start_hides_tutti(void)
{
    char path[PATH_MAX];
    if (!*start_lib)
        return false;
    JOIN(path, sizeof path, start_lib, REDIRECT_FOLDER "/" REDIRECT_MODULE);
    if (syscall(SYS_faccessat, AT_FDCWD, path, F_OK) != 0)
        return true;
    JOIN(path, sizeof path, start_lib, "/tutti/load-check");
    return identify_root() != first_root && !runs(path);
}

static void save_variables(char *const *environment)
{
    static char *saved[256], texts[ARG_MAX];
    size_t count = 0, used = 0;
    for (; *environment && count < COUNT_OF(saved) - 1; environment++)
        if ((boundary_is_job_variable(*environment) || text_after(*environment, REDIRECT_VARIABLE "=")) &&
            length_before(*environment, '\0') < sizeof texts - used) {
            saved[count++] = texts + used;
            used += 1 + JOIN(texts + used, sizeof texts - used, *environment);
        }
    start_variables = environment_value(saved, "TUTTI_SIZE=") ? saved : NULL;
}

/* glibc passes these to constructors. */
__attribute__((constructor)) static void start(int count UNUSED, char **arguments, char **environment)
{
    const char *lib = &_r_debug ? environment_value(environment, REDIRECT_VARIABLE "=") : NULL;
    if (!lib)
        return;
    const char *search_path = environment_value(environment, "LD_LIBRARY_PATH="), *other = NULL;
    JOIN(start_lib, sizeof start_lib, lib);
    JOIN(start_library_path, sizeof start_library_path, search_path ? search_path : "");
    save_variables(environment);
    first_root = identify_root();
    /* With --trace-children, valgrind's launcher runs between the two starts, and must pass the preloads on. */
    if (!*arguments || !text_after(base_name(*arguments), "valgrind"))
        take_preloads(environment_value(environment, "LD_PRELOAD="));
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        if (may_be_other_mpi(start_lib, object->l_name) && replace(object->l_name))
            other = base_name(object->l_name);
    if (!other)
        return;
    if (is_under_valgrind())
        print_error("this program starts again to replace ", other,
                    ", and valgrind follows only with --trace-children=yes");
    char *const *completed = COMPLETED(environment, preloads);
    if (getauxval(AT_BASE))
        syscall(SYS_execve, own_file(), arguments, completed);
    else
        start_loader_again(completed);
    print_error("this program has loaded ", other, ", and cannot start again with Tutti in its place" REDIRECT_WAY_OUT);
    syscall(SYS_exit_group, 1);
}
