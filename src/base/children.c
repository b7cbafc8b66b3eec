/* Reads the `children` files of /proc. */
#include "base/children.h"

#include "base/memory.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

static pid_t *append_pids(pid_t *pids, size_t *count, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return pids;
    char *word = NULL;
    for (size_t room = 0; getdelim(&word, &room, ' ', file) > 0;) {
        pids = reallocate(pids, *count + 1, sizeof *pids);
        pids[(*count)++] = (pid_t)strtol(word, NULL, 10);
    }
    free(word);
    (void)fclose(file);
    return pids;
}

pid_t *children_of_this_thread(size_t *count)
{
    *count = 0;
    return append_pids(NULL, count, "/proc/thread-self/children");
}

pid_t *children_of(pid_t pid, size_t *count, void (*visit)(pid_t thread, void *argument), void *argument)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    pid_t *all = NULL;
    *count = 0;
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!thread)
            continue;
        (void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, thread);
        all = append_pids(all, count, path);
        if (visit)
            visit(thread, argument);
    }
    if (threads)
        closedir(threads);
    return all;
}
