/* Compares a host that is to restart ranks with their inventories, and mends what can be mended. */
#include "base/clock.h"
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/checksum.h"
#include "checkpoint/cpu.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"
#include "checkpoint/kept.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ACCEPT_OPTION "--accept-changed-files"

enum { FILES_NAMED = 10 };

enum file_state { UNCHANGED, GROWN, CHANGED, MISSING, UNREADABLE };

/* An edit can put back the time of modification, but not the inode's own. A copy has only the former. */
static bool has_times(const struct inventory_file *saved, const struct stat *status)
{
    return nanoseconds_of(status->st_mtim) == saved->modified &&
           (status->st_ino != saved->inode || nanoseconds_of(status->st_ctim) == saved->changed);
}

/* `*size` is the present one. UNREADABLE leaves errno set. */
static enum file_state state_of(const struct inventory_file *saved, int64_t *size)
{
    struct stat status;
    uint64_t sum;
    CLOSED int file = open(saved->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0)
        return errno == ENOENT ? MISSING : UNREADABLE;
    *size = status.st_size;
    if (!S_ISREG(status.st_mode) || *size < saved->size || (*size > saved->size && !saved->is_written) ||
        (saved->summed < saved->size && !has_times(saved, &status)))
        return CHANGED;
    if (!checksum_of_file(file, 0, saved->summed, false, &sum))
        return UNREADABLE;
    return sum != saved->sum ? CHANGED : *size > saved->size ? GROWN : UNCHANGED;
}

/* The job's record of a data file, which may know of a writer on another host. */
static const struct inventory_file *in_union(const struct inventory *all, const struct inventory_file *file)
{
    const struct inventory_file *found =
        file->role == FILE_DATA ? bsearch(file, all->files, (size_t)all->file_count, sizeof *file, inventory_compare)
                                : NULL;
    return found ? found : file;
}

static void add_once(struct inventory *host, struct inventory_file file)
{
    for (int i = 0; i < host->file_count; i++) {
        struct inventory_file *known = &host->files[i];
        if (known->sum == file.sum && known->size == file.size && strcmp(known->path, file.path) == 0) {
            known->is_opened_variously |= file.is_opened_variously;
            known->is_written |= file.is_written;
            return;
        }
    }
    file.path = inventory_own(host, duplicate_text(file.path));
    inventory_add_file(host, file);
}

static char *check_place(const struct inventory *own, int rank)
{
    FREED char *lacking = cpu_lacks(own->cpu);
    if (lacking)
        return format_text("this host's CPU lacks features that rank %d may be using: %s. Restart on hosts like "
                           "those where it was saved",
                           rank, lacking);
    for (int i = 0; i < own->directory_count; i++)
        if (access(own->directories[i].path, X_OK) != 0)
            return format_text("cannot enter %s, the working directory of rank %d: %s. It must have the same path as "
                               "before",
                               own->directories[i].path, rank, strerror(errno));
    return NULL;
}

/* Lists each file of these ranks once. */
static char *gather(struct inventory *host, const char *generation, const int *ranks, int count)
{
    INVENTORY(all);
    char *problem = inventory_read(&all, generation, -1);
    for (int i = 0; !problem && i < count; i++) {
        INVENTORY(own);
        if (!(problem = inventory_read(&own, generation, ranks[i])))
            problem = check_place(&own, ranks[i]);
        for (int j = 0; !problem && j < own.file_count; j++) {
            struct inventory_file file = *in_union(&all, &own.files[j]);
            file.is_opened_variously = own.files[j].is_opened_variously;
            add_once(host, file);
        }
    }
    return problem;
}

static void add_line(char **lines, const char *line)
{
    append_text(lines, "%s%s", *lines ? "\n" : "", line);
}

static bool is_rank(const char *pid)
{
    FREED char *path = format_text("/proc/%s/environ", pid), *variable = NULL;
    FILE *environment = fopen(path, "re");
    bool has_found = false;
    for (size_t room = 0; environment && !has_found && getdelim(&variable, &room, '\0', environment) > 0;)
        has_found = text_after(variable, "TUTTI_RANK=");
    if (environment)
        fclose(environment);
    return has_found;
}

/* A job goes on after its checkpoint, and may be writing still. Returns the pid of a rank that has the file open. */
static long find_user(const char *path)
{
    struct stat wanted, status;
    long pid = 0;
    DIR *processes = stat(path, &wanted) == 0 ? opendir("/proc") : NULL;
    for (const struct dirent *process; processes && !pid && (process = readdir(processes));) {
        FREED char *folder = format_text("/proc/%s/fd", process->d_name);
        DIR *descriptors = isdigit(*process->d_name) && is_rank(process->d_name) ? opendir(folder) : NULL;
        for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));)
            if (fstatat(dirfd(descriptors), entry->d_name, &status, 0) == 0 && status.st_ino == wanted.st_ino &&
                status.st_dev == wanted.st_dev)
                pid = strtol(process->d_name, NULL, 10);
        if (descriptors)
            closedir(descriptors);
    }
    if (processes)
        closedir(processes);
    return pid;
}

/* What no option can accept. */
static char *refusal_of(const struct inventory_file *file, enum file_state state, int64_t size)
{
    if (state == UNREADABLE)
        return disk_failure("read", file->path);
    if (file->role == FILE_CODE)
        return format_text("the program or library %s %s. Put back the version that the job was running", file->path,
                           state == MISSING ? "is missing" : "has changed since the checkpoint");
    if (state == MISSING && !file->is_written)
        return format_text("%s is missing, which the program was reading. Put it back", file->path);
    if (file->is_opened_variously && size != file->size)
        return format_text("%s has changed since the checkpoint. A rank had opened it several times, so it must have "
                           "%" PRId64 " bytes again",
                           file->path, file->size);
    return NULL;
}

char *checkpoint_check_ranks(const char *generation, const int *ranks, int count, bool accepts, char **notes)
{
    INVENTORY(host);
    FREED char *folder = disk_parent(generation), *changed = NULL;
    int changes = 0;
    char *problem = gather(&host, generation, ranks, count);
    for (int i = 0; !problem && i < host.file_count; i++) {
        const struct inventory_file *file = &host.files[i];
        if (file->role == FILE_KEPT) {
            FREED char *relative = inventory_kept_path(file);
            problem = kept_check(folder, relative, file->sum);
            continue;
        }
        int64_t size = 0;
        enum file_state state = state_of(file, &size);
        long user = state == GROWN ? find_user(file->path) : 0;
        if (user)
            return format_text("%s has grown since the checkpoint, and cannot be cut back while a rank of a running "
                               "job has it open (pid %ld). End that job first",
                               file->path, user);
        if (state >= CHANGED && !(problem = refusal_of(file, state, size)) && changes++ < FILES_NAMED)
            append_text(&changed, "%s%s%s", changed ? ", " : "", file->path, state == MISSING ? " (missing)" : "");
    }
    if (problem || !changed)
        return problem;
    if (changes > FILES_NAMED)
        append_text(&changed, " and %d more", changes - FILES_NAMED);
    if (!accepts)
        return format_text("files that the program had open have changed since the checkpoint: %s. Put back what they "
                           "held then, or go on with them as they are by " ACCEPT_OPTION,
                           changed);
    FREED char *note = format_text("going on with files that have changed since the checkpoint: %s", changed);
    add_line(notes, note);
    return NULL;
}

/* Other hosts may be cutting the same file. The copy is named by its content, so they all make the same one, and each
 * cuts only once that is on disk. */
static char *cut(const struct inventory_file *saved, int64_t size, char **notes)
{
    struct stat status;
    uint64_t sum;
    CLOSED int file = open(saved->path, O_RDWR | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0)
        return disk_failure("cut back", saved->path);
    FREED char *temporary = disk_temporary(saved->path);
    char *problem = checksum_of_file(file, saved->size, size, false, &sum)
                        ? disk_copy(file, saved->size, size - saved->size, temporary, status.st_mode & 0666)
                        : disk_failure("read", saved->path);
    if (problem) {
        if (fstat(file, &status) != 0 || status.st_size != saved->size)
            return problem;
        free(problem);
        return NULL;
    }
    FREED char *parent = disk_parent(saved->path);
    FREED char *kept = format_text("%s/%.200s.cut-" SUM_FORMAT, parent, basename(saved->path), sum);
    bool is_first = access(kept, F_OK) != 0;
    if (rename(temporary, kept) != 0) {
        problem = disk_failure("write", kept);
        unlink(temporary);
    }
    if (problem || (problem = disk_sync(parent)))
        return problem;
    if (!is_first && fstat(file, &status) == 0 && status.st_size == saved->size)
        return NULL;
    if (ftruncate(file, saved->size) != 0 || fsync(file) != 0)
        return disk_failure("cut back", saved->path);
    FREED char *note = format_text("%s has grown since the checkpoint, and is cut back to %" PRId64
                                   " bytes; the other %" PRId64 " are kept in %s",
                                   saved->path, saved->size, size - saved->size, kept);
    add_line(notes, note);
    return NULL;
}

char *checkpoint_cut_files(const char *generation, const int *ranks, int count, char **notes)
{
    INVENTORY(host);
    char *problem = gather(&host, generation, ranks, count);
    for (int i = 0; !problem && i < host.file_count; i++) {
        const struct inventory_file *saved = &host.files[i];
        if (!saved->is_written || saved->role == FILE_KEPT)
            continue;
        struct stat status;
        int64_t size;
        CLOSED int file = open(saved->path, O_RDONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666); /* if accepted */
        if (file < 0 || fstat(file, &status) != 0)
            problem = disk_failure("open", saved->path);
        else if (status.st_size > saved->size && state_of(saved, &size) == GROWN)
            problem = cut(saved, size, notes);
    }
    return problem;
}

/* CRIU refuses a file of another size than it saw. It saw one that ranks share at another moment in each of them. */
static bool needs_stand_in(const struct inventory_file *file, const struct inventory_file *shared)
{
    struct stat status;
    uint64_t sum;
    if (file->role == FILE_KEPT)
        return file->external || !checksum_of_path(file->path, &sum) || sum != file->sum;
    if (file->role == FILE_CODE || file->is_opened_variously ||
        (file->flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND))
        return false;
    return (shared->is_written && shared->descriptors > 1 && file->descriptors == 1) ||
           (stat(file->path, &status) == 0 && status.st_size != file->size);
}

char *checkpoint_open_stand_ins(const char *generation, int rank, struct checkpoint_stand_in **stand_ins, int *count)
{
    INVENTORY(own);
    INVENTORY(all);
    char *problem = inventory_read(&own, generation, rank);
    if (!problem)
        problem = inventory_read(&all, generation, -1);
    FREED char *folder = disk_parent(generation);
    *stand_ins = allocate((size_t)own.file_count + 1, sizeof **stand_ins);
    *count = 0;
    for (int i = 0; !problem && i < own.file_count; i++) {
        const struct inventory_file *file = &own.files[i];
        if (!needs_stand_in(file, in_union(&all, file)))
            continue;
        FREED char *relative = inventory_kept_path(file), *copy = format_text("%s/%s", folder, relative);
        const char *path = file->role == FILE_KEPT ? copy : file->path;
        int descriptor = open(path, file->flags | O_CLOEXEC);
        if (descriptor < 0)
            return disk_failure("open", path);
        lseek(descriptor, file->position, SEEK_SET);
        /* CRIU drops the first byte of a name. Given so, a descriptor is taken as it is, whatever its size or mode. */
        const char *name = file->external ? file->external : file->path;
        (*stand_ins)[(*count)++] = (struct checkpoint_stand_in){duplicate_text(name + 1), descriptor};
    }
    return problem;
}
