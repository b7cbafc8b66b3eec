/* Hosts may add the same file at once: each writes a copy of its own, and renames it. */
#include "checkpoint/kept.h"

#include "base/text.h"
#include "checkpoint/checksum.h"
#include "checkpoint/disk.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

char *kept_path(uint64_t key, const char *name)
{
    return format_text(KEPT_NAME "/" SUM_FORMAT "/%s", key, name);
}

char *kept_check(const char *folder, const char *relative, uint64_t sum)
{
    FREED char *path = format_text("%s/%s", folder, relative);
    char *problem = NULL;
    for (char *slash = path + strlen(folder); !problem && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        problem = disk_check_folder(path);
        *slash = '/';
    }
    return problem ? problem : disk_check_sum(path, -1, sum);
}

char *kept_add(const char *folder, const char *relative, int file, uint64_t sum)
{
    struct stat status;
    FREED char *path = format_text("%s/%s", folder, relative), *temporary = disk_temporary(path);
    if (fstat(file, &status) != 0)
        return disk_failure("keep", path);
    FREED char *flaw = disk_check_sum(path, status.st_size, sum);
    if (!flaw)
        return NULL;
    FREED char *parent = disk_parent(path);
    char *problem = disk_make_folders(parent);
    if (problem || (problem = disk_copy(file, 0, status.st_size, temporary, 0700)))
        return problem;
    if (rename(temporary, path) == 0)
        return disk_sync_parent(path);
    problem = disk_failure("write", path);
    unlink(temporary);
    return problem;
}

void kept_prune(const char *folder, const struct words *needed)
{
    FREED char *top = format_text("%s/" KEPT_NAME, folder);
    DIR *listing = opendir(top);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        FREED char *start = format_text(KEPT_NAME "/%s/", entry->d_name);
        FREED char *path = format_text("%s/%s", top, entry->d_name);
        bool stays = strspn(entry->d_name, "0123456789abcdef") != 16 || entry->d_name[16];
        for (int i = 0; !stays && i < needed->count; i++)
            stays = text_after(needed->items[i], start);
        if (!stays)
            disk_remove(path);
    }
    closedir(listing);
    rmdir(top);
}
