/* Names what has changed in the working directories. The program may use files that it had closed just then, and of
 * those nothing is known but their times. */
#include "base/clock.h"
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"
#include "checkpoint/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

/* A working directory may be a home, or the top of a file system. */
enum { CHANGES_NAMED = 10, DEPTH_MAX = 3, ENTRIES_MAX = 100000 };

struct change_search {
    const struct inventory *all;
    int64_t since;
    int entries, changes;
    char *names;
};

static int compare_path(const void *path, const void *file)
{
    return strcmp(path, ((const struct inventory_file *)file)->path);
}

static void name_change(struct change_search *search, const char *path, const char *remark)
{
    const struct inventory *all = search->all;
    if (!bsearch(path, all->files, (size_t)all->file_count, sizeof *all->files, compare_path) &&
        search->changes++ < CHANGES_NAMED)
        append_text(&search->names, "%s%s%s", search->names ? ", " : "", path, remark);
}

static bool is_own_output(const struct stat *file)
{
    struct stat own;
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++)
        if (fstat(output, &own) == 0 && own.st_dev == file->st_dev && own.st_ino == file->st_ino)
            return true;
    return false;
}

static bool is_passed_over(const char *directory, const char *name)
{
    const char *cut = strstr(name, ".cut-");
    return text_after(name, ".nfs") || (cut && strspn(cut + 5, "0123456789abcdef") == 16) ||
           (text_after(name, "tutti-") && checkpoint_exists(directory));
}

static bool is_working_directory(const struct inventory *all, const char *path)
{
    for (int i = 0; i < all->directory_count; i++)
        if (strcmp(all->directories[i].path, path) == 0)
            return true;
    return false;
}

/* Results often lie behind a link to another file system. Links up or down the directory itself would only repeat it.
 */
static bool follow_link(char **path, const char *directory, struct stat *status)
{
    char *target = realpath(*path, NULL);
    free(*path);
    if (!(*path = target) || stat(target, status) != 0)
        return false;
    FREED char *here = format_text("%s/", directory), *there = format_text("%s/", target[1] ? target : "");
    return !text_after(here, there) && !text_after(there, here);
}

static void search_directory(struct change_search *search, const char *directory, dev_t device, int depth)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) && search->entries++ < ENTRIES_MAX;) {
        FREED char *path = format_text("%s/%s", directory[1] ? directory : "", entry->d_name);
        struct stat status;
        if (is_passed_over(directory, entry->d_name) || lstat(path, &status) != 0)
            continue;
        bool is_link = S_ISLNK(status.st_mode);
        if (is_link && (depth || !follow_link(&path, directory, &status)))
            continue;
        if (S_ISREG(status.st_mode) && nanoseconds_of(status.st_mtim) >= search->since && !is_own_output(&status))
            name_change(search, path, "");
        else if (S_ISDIR(status.st_mode) && *entry->d_name != '.' && depth < DEPTH_MAX &&
                 (is_link || status.st_dev == device) && !is_working_directory(search->all, path))
            search_directory(search, path, status.st_dev, depth + 1);
    }
    closedir(listing);
}

char *checkpoint_name_changes(const struct checkpoint *self)
{
    INVENTORY(all);
    struct change_search search = {.all = &all};
    FREED char *problem = inventory_read(&all, self->generation, -1); /* the hosts will report it */
    for (int i = 0; !problem && i < all.directory_count; i++) {
        const struct working_directory *directory = &all.directories[i];
        struct stat status;
        if (stat(directory->path, &status) != 0)
            continue;
        search.since = directory->noted_at;
        search.entries = 0;
        search_directory(&search, directory->path, status.st_dev, 0);
        for (char **name = directory->names; *name; name++) {
            FREED char *path = format_text("%s/%s", directory->path, *name);
            if (!is_passed_over(directory->path, *name) && lstat(path, &status) != 0 && errno == ENOENT)
                name_change(&search, path, " (removed)");
        }
    }
    FREED char *names = search.names;
    if (search.changes > CHANGES_NAMED)
        append_text(&names, " and %d more", search.changes - CHANGES_NAMED);
    return names ? format_text("these files have changed since the checkpoint, and the program will find them as they "
                               "are now: %s",
                               names)
                 : NULL;
}
