/* The installation that a statically linked program uses: that of the first `tutti` on PATH. */
#include "base/tree.h"

#include "base/memory.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

char *tree_path(const char *relative)
{
    const char *search = getenv("PATH");
    char *folders = duplicate_text(search ? search : ""), *command = NULL;
    for (char *rest = folders; rest && !command;) {
        char *candidate = format_text("%s/tutti", strsep(&rest, ":"));
        command = access(candidate, X_OK) == 0 ? realpath(candidate, NULL) : NULL;
        free(candidate);
    }
    char *path = format_text("%s/%s", command ? dirname(dirname(command)) : INSTALL_PREFIX, relative);
    free(command);
    free(folders);
    return path;
}
