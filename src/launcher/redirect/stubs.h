/* Which libraries are replaced, and with what. `lib` is Tutti's lib/ folder. */
#pragma once

#include "launcher/redirect/elf_names.h"

#include <linux/limits.h>

/* Whether a library with this path could be an MPI, and is not Tutti's own. It opens no file. */
bool may_be_other_mpi(const char *lib, const char *path);

/* Whether Tutti has a stub with this library's soname, and its path. */
bool stub_find(const char *lib, const struct elf_file *library, char path[static PATH_MAX]);
