/* Which libraries the redirect module replaces, and with what. */
#include "launcher/redirect/stubs.h"

#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"

char redirect_lib[PATH_MAX];
char redirect_search_path[ARG_MAX];

const char *base_name(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        if (*path == '/')
            base = path + 1;
    return base;
}

bool may_be_other_mpi(const char *path)
{
    const char *below = text_after(path, redirect_lib);
    bool is_own = below && *below == '/' && (text_after(below, "/tutti/") || is_standard_soname(below + 1));
    return !is_own && text_after(base_name(path), "libmpi");
}

void say(const char *before, const char *name, const char *after)
{
    char line[NAME_MAX + 256];
    size_t length = JOIN(line, sizeof line, "tutti: ", before, name, after, "\n");
    syscall(SYS_write, STDERR_FILENO, line, length < sizeof line ? length : sizeof line - 1);
}

bool find_stub(const struct elf_file *library, char path[static PATH_MAX])
{
    const char *soname = elf_name(library, DT_SONAME);
    if (!soname)
        return false;
    char stub[PATH_MAX];
    JOIN(stub, sizeof stub, redirect_lib, REDIRECT_FOLDER "/" REDIRECT_STUB, soname);
    if (syscall(SYS_faccessat, AT_FDCWD, stub, F_OK) == 0)
        return JOIN(path, PATH_MAX, stub);
    if (is_mpi_soname(soname)) { /* left to load, it would make each process rank 0 of its own job */
        say("this program loads ", soname, REDIRECT_UNKNOWN REDIRECT_WAY_OUT);
        syscall(SYS_exit_group, 1);
    }
    return false;
}
