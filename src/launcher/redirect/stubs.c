/* Which libraries are replaced, and with what. */
#include "launcher/redirect/stubs.h"

#include "launcher/redirect/module.h"
#include "launcher/redirect/texts.h"

bool may_be_other_mpi(const char *lib, const char *path)
{
    const char *below = text_after(path, lib);
    bool is_own = below && *below == '/' && (text_after(below, "/tutti/") || is_standard_soname(below + 1));
    return !is_own && text_after(base_name(path), "libmpi");
}

bool stub_find(const char *lib, const struct elf_file *library, char path[static PATH_MAX])
{
    const char *soname = elf_name(library, DT_SONAME);
    return soname && JOIN(path, PATH_MAX, lib, REDIRECT_FOLDER "/" REDIRECT_STUB, soname) < PATH_MAX &&
           syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}
