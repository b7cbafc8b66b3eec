/* Finding the name plates in /proc. */
#include "cli/ps/ps_jobs.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "launcher/monitor/standstill.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct bearer *bearers;
static struct listed_job *jobs;

/* Leaves a text in `text`, and returns its length. */
static size_t read_at(int folder, const char *path, char *text, size_t room)
{
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    size_t length = file < 0 ? 0 : (size_t)max64(read(file, text, room - 1), 0);
    if (file >= 0)
        close(file);
    text[length] = '\0';
    return length;
}

/* Root could read anybody's plate, but only the owner is to. A host is a network namespace. */
static bool is_mine_and_here(int process)
{
    struct stat folder, theirs, ours;
    if (fstat(process, &folder) != 0 || folder.st_uid != geteuid())
        return false;
    return stat("/proc/self/ns/net", &ours) != 0 ||
           (fstatat(process, "ns/net", &theirs, 0) == 0 && theirs.st_ino == ours.st_ino);
}

/* A rank may be writing, so it is read until it reads the same twice. */
static bool read_plate(int descriptors, const char *number, struct plate *plate)
{
    enum { ATTEMPTS = 5 };
    char now[sizeof *plate + 2], before[sizeof now] = "";
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (read_at(descriptors, number, now, sizeof now) != sizeof *plate)
            return false;
        if (memcmp(now, before, sizeof *plate) == 0)
            break;
        memcpy(before, now, sizeof *plate);
    }
    memcpy(plate, now, sizeof *plate);
    return plate_vet(plate);
}

/* The pid that it knows itself by, which in a container is not the one that we see. */
static bool has_inner_pid(int process, int pid, int inner)
{
    char status[16384];
    read_at(process, "status", status, sizeof status);
    char *line = strstr(status, "\nNSpid:");
    if (!line)
        return pid == inner;
    *strchrnul(line + 1, '\n') = '\0';
    char *last = strrchr(line, '\t');
    return last && strtol(last, NULL, 10) == inner;
}

static bool find_plate(int process, int pid, struct plate *plate)
{
    int descriptors = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *list = descriptors < 0 ? NULL : fdopendir(descriptors);
    if (!list)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(list));) {
        char target[PATH_MAX] = "";
        found = readlinkat(descriptors, entry->d_name, target, sizeof target - 1) > 0 &&
                shared_file_has_label(target, PLATE_FILE) && read_plate(descriptors, entry->d_name, plate) &&
                has_inner_pid(process, pid, plate->pid);
    }
    closedir(list);
    return found;
}

static int find_bearers(void)
{
    DIR *processes = opendir("/proc");
    if (!processes || access("/proc/self", F_OK) != 0)
        die("cannot look for jobs, since /proc cannot be read: %s", reason_of(errno));
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int64_t pid;
        if (!text_to_integer(entry->d_name, 1, INT_MAX, &pid))
            continue;
        int process = openat(dirfd(processes), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (process < 0)
            continue;
        struct bearer bearer;
        if (is_mine_and_here(process) && find_plate(process, (int)pid, &bearer.plate)) {
            bearer.usage = usage_of((pid_t)pid);
            bearers = reallocate(bearers, (size_t)count + 1, sizeof *bearers);
            bearers[count] = bearer;
            count += bearer.usage.pid != 0;
        }
        close(process);
    }
    closedir(processes);
    return count;
}

static int compare_bearers(const void *left, const void *right)
{
    const struct plate *one = &((const struct bearer *)left)->plate, *other = &((const struct bearer *)right)->plate;
    if (one->tag != other->tag)
        return one->tag < other->tag ? -1 : 1;
    return one->bearer != other->bearer ? one->bearer - other->bearer : one->rank - other->rank;
}

static int compare_ages(const void *left, const void *right)
{
    int64_t one = ((const struct listed_job *)left)->bearers->usage.age_ms,
            other = ((const struct listed_job *)right)->bearers->usage.age_ms;
    return (one < other) - (one > other);
}

static char *command_of(const struct bearer *bearer)
{
    if (bearer->plate.bearer != BEARER_RANK)
        return duplicate_text(bearer->plate.command);
    char path[32], words[sizeof bearer->plate.command];
    snprintf(path, sizeof path, "/proc/%d/cmdline", bearer->usage.pid);
    size_t length = read_at(AT_FDCWD, path, words, sizeof words);
    for (size_t i = 0; i + 1 < length; i++)
        if (!words[i])
            words[i] = ' ';
    return duplicate_text(words);
}

struct listed_job *ps_find_jobs(int *count)
{
    int bearer_count = find_bearers();
    *count = 0;
    if (!bearer_count)
        return NULL;
    qsort(bearers, (size_t)bearer_count, sizeof *bearers, compare_bearers);
    jobs = allocate_zeroed((size_t)bearer_count, sizeof *jobs);
    for (const struct bearer *bearer = bearers; bearer < bearers + bearer_count; bearer++) {
        const struct plate *plate = &bearer->plate;
        if (bearer == bearers || plate->tag != bearer[-1].plate.tag)
            jobs[(*count)++] = (struct listed_job){.name = plate->bearer == BEARER_AGENT
                                                               ? format_text("%s:%d", plate->root_host, plate->root_pid)
                                                               : format_text("%d", bearer->usage.pid),
                                                   .command = command_of(bearer),
                                                   .bearers = bearer};
        jobs[*count - 1].bearer_count++;
    }
    qsort(jobs, (size_t)*count, sizeof *jobs, compare_ages);
    return jobs;
}
