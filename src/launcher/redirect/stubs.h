/* Which libraries the redirect module replaces, and with what. */
#pragma once

#include "launcher/elf_names.h"

#include <linux/limits.h>

/* The tree's lib/, which is empty where the module is to do nothing, and LD_LIBRARY_PATH as the loader has read it.
 * They are copies, since a program may overwrite its first environment. */
extern char redirect_lib[PATH_MAX];
extern char redirect_search_path[ARG_MAX];

const char *base_name(const char *path);

/* Prints one message. */
void say(const char *before, const char *name, const char *after);

/* Whether a library with this path could be an MPI, and is not Tutti's own. It opens no file. */
bool may_be_other_mpi(const char *path);

/* If Tutti has a stub in place of this library, gives its path, and otherwise leaves `path` alone. Ends the process
 * if the library is an MPI that has no stub. */
bool find_stub(const struct elf_file *library, char path[static PATH_MAX]);
