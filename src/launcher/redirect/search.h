/* Finds the files that the loader would open for a call of dlopen, by the rules of ld.so(8). It knows neither $LIB and
 * $PLATFORM nor the subfolders for kinds of processor. */
#pragma once

#include "launcher/elf_names.h"

#include <linux/limits.h>

struct object {
    struct object *next;
    const struct object *needed_by; /* whose DT_RPATH it inherits */
    const char *name;               /* as it was asked for */
    struct elf_file file;
    char path[PATH_MAX];
};

/* Opens the file at the path, and leaves it open only if it has a dynamic section. */
bool search_open(struct object *object);

/* Sets the path and opens the file, for an object with a name and `needed_by`. False if there is no such library. */
bool search_object(struct object *object);
