/* Finds the installed tree from the file that holds this code: a command in bin/, or a library in or below lib/. */
#include "base/tree.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static char *own_file(void)
{
    static const char anchor;
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(&anchor, &info, (void **)&object, RTLD_DL_LINKMAP);
    if (!object || !*object->l_name) {
        /* The kernel has resolved it. After an upgrade has replaced the command, it still names the right folder. */
        char command[PATH_MAX] = "";
        return duplicate_text(readlink("/proc/self/exe", command, sizeof command - 1) < 0 ? "" : command);
    }
    char *path = realpath(object->l_name, NULL);
    /* A relative library path no longer resolves after a chdir. Only the site's settings are then missed. */
    return path ? path : duplicate_text(object->l_name);
}

/* Drops the last component of `path` and returns it. */
static const char *go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

char *tree_path(const char *relative)
{
    char *root = own_file();
    go_up(root);
    const char *folder = go_up(root);
    if (strcmp(folder, "bin") != 0 && strcmp(folder, "lib") != 0) { /* lib/tutti/ABI */
        go_up(root);
        go_up(root);
    }
    char *path = format_text("%s/%s", root, relative);
    free(root);
    return path;
}
