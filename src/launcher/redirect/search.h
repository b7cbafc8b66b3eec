/* Finds the files that the loader would open, by the rules of ld.so(8). It knows neither $LIB and $PLATFORM nor the
 * subfolders for kinds of processor. It allocates only pages of its own, since it runs after vfork, on small stacks,
 * and while allocators start. */
#pragma once

#include "launcher/redirect/elf_names.h"

#include <linux/limits.h>

struct search_file {
    struct search_file *next;
    const struct search_file *needed_by; /* whose DT_RPATH it inherits; NULL for the program */
    const char *name;                    /* as it was asked for */
    struct elf_file elf;
    char path[PATH_MAX], stub[PATH_MAX];
};

struct search {
    const char *lib;                     /* Tutti's lib/ folder */
    const char *library_path;            /* LD_LIBRARY_PATH, or NULL */
    bool (*is_loaded)(const char *name); /* may be NULL */
    struct search_file *first, *last;    /* in the order in which the loader comes to them */
};

/* Adds a program, which is looked for in `folders` unless its name has a slash. NULL if the memory is used up. */
struct search_file *search_program(struct search *search, const char *name, const char *folders);

/* Adds a library, whose `elf` is empty if it is not found. NULL if the memory is used up. */
struct search_file *search_library(struct search *search, const char *name, const struct search_file *needed_by);

/* Adds all that `file`, the last so far, needs directly or not. It does not look into what may be another MPI and has a
 * stub; the `stub` of every other file is empty. */
void search_needs(struct search *search, struct search_file *file);

void search_end(const struct search *search);

/* Whether a library with this path could be an MPI, and is not Tutti's own. It opens no file. `lib` is as in a search.
 */
bool may_be_other_mpi(const char *lib, const char *path);

/* Whether Tutti has a stub with this library's soname, and its path. */
bool stub_find(const char *lib, const struct elf_file *library, char path[static PATH_MAX]);
