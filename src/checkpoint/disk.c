/* Reading and writing the files of a checkpoint, whatever the umask. */
#include "checkpoint/disk.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "checkpoint/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

void close_at(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}

char *disk_failure(const char *verb, const char *path)
{
    const char *advice = errno == ENOSPC || errno == EDQUOT ? "; make room, or choose another folder" : "";
    return format_text("cannot %s %s: %s%s", verb, path, reason_of(errno), advice);
}

char *disk_damage(const char *path, const char *what)
{
    return format_text("the checkpoint is damaged or incomplete: %s %s. Restart from a whole copy of it, or start "
                       "the job anew",
                       path, what);
}

char *disk_check_owner(const char *path, const struct stat *status)
{
    if (status->st_uid != geteuid())
        return format_text("%s belongs to another user (uid %u), and a checkpoint is code that will run. Use a folder "
                           "of your own, or act as that user",
                           path, (unsigned)status->st_uid);
    if (status->st_mode & (S_IWGRP | S_IWOTH))
        return format_text("other users can write %s, and a checkpoint is code that will run. If you trust what is "
                           "there, close it with chmod go-w",
                           path);
    return NULL;
}

char *disk_check_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT ? disk_damage(path, "is missing") : disk_failure("read", path);
    return S_ISDIR(status.st_mode) ? disk_check_owner(path, &status) : disk_damage(path, "is not a folder");
}

char *disk_open(const char *path, int *file, struct stat *status)
{
    *status = (struct stat){0};
    if ((*file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0 || fstat(*file, status) != 0)
        return errno == ENOENT ? disk_damage(path, "is missing") : disk_failure("read", path);
    return S_ISREG(status->st_mode) ? disk_check_owner(path, status) : disk_damage(path, "is not a regular file");
}

char *disk_read(const char *path, struct blob *bytes)
{
    CLOSED int file = -1;
    struct stat status;
    *bytes = (struct blob){0};
    char *problem = disk_open(path, &file, &status);
    if (problem || status.st_size >= INT_MAX)
        return problem ? problem : disk_damage(path, "is too long");
    bytes->bytes = allocate_zeroed((size_t)status.st_size + 1, 1);
    for (ssize_t count = 1; count; bytes->length += (size_t)count)
        if ((count = read(file, bytes->bytes + bytes->length, (size_t)status.st_size - bytes->length)) < 0)
            return disk_failure("read", path);
    return NULL;
}

char *disk_check_sum(const char *path, int64_t size, uint64_t sum)
{
    CLOSED int file = -1;
    struct stat status;
    uint64_t found;
    char *problem = disk_open(path, &file, &status);
    if (problem)
        return problem;
    if (size >= 0 && status.st_size != size) {
        FREED char *what = format_text("has %" PRId64 " bytes instead of %" PRId64, (int64_t)status.st_size, size);
        return disk_damage(path, what);
    }
    if (!checksum_of_file(file, 0, status.st_size, false, &found))
        return disk_failure("read", path);
    return found == sum ? NULL : disk_damage(path, "has a wrong checksum");
}

char *disk_write(const char *path, struct blob bytes)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return disk_failure("write", path);
    bool is_written = fchmod(file, 0600) == 0;
    for (ssize_t count; is_written && bytes.length; bytes.bytes += count, bytes.length -= (size_t)count)
        is_written = (count = write(file, bytes.bytes, bytes.length)) >= 0;
    is_written &= close(file) == 0; /* NFS tells of a full disk here */
    return is_written ? NULL : disk_failure("write", path);
}

char *disk_make_folder(const char *path)
{
    if (mkdir(path, 0700) == 0 ? chmod(path, 0700) != 0 : errno != EEXIST)
        return disk_failure("make the folder", path);
    return NULL;
}

char *disk_make_folders(const char *folder)
{
    FREED char *path = format_text("%s/", folder);
    char *problem = NULL;
    for (char *slash = path; !problem && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && !(problem = disk_make_folder(path)))
            problem = disk_sync_parent(path);
        *slash = '/';
    }
    return problem;
}

char *disk_copy(int from, int64_t start, int64_t length, const char *path, mode_t mode)
{
    CLOSED int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return disk_failure("write", path);
    off_t position = start;
    do
        errno = ENODATA;
    while (position < start + length &&
           sendfile(file, from, &position, (size_t)min64(start + length - position, 1 << 30)) > 0);
    if (position == start + length && fchmod(file, mode) == 0 && fsync(file) == 0)
        return NULL;
    char *problem = disk_failure("write", path);
    unlink(path);
    return problem;
}

char *disk_sync(const char *path)
{
    CLOSED int file = open(path, O_RDONLY | O_CLOEXEC);
    /* Some file systems have no fsync for folders, whose changes their server makes at once. */
    return file >= 0 && (fsync(file) == 0 || errno == EINVAL) ? NULL : disk_failure("write", path);
}

char *disk_sync_parent(const char *path)
{
    FREED char *parent = disk_parent(path);
    return disk_sync(parent);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED, struct FTW *place UNUSED)
{
    remove(path);
    return 0;
}

void disk_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

char *disk_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? format_text("%.*s", (int)max64(slash - path, 1), path) : duplicate_text(".");
}

char *disk_temporary(const char *path)
{
    uint64_t chance;
    random_fill(&chance, sizeof chance);
    FREED char *parent = disk_parent(path);
    return format_text("%s/.tutti-" SUM_FORMAT, parent, chance);
}
