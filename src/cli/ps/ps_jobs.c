/* Finds the ps records of this user's processes in /proc, and groups them into jobs. */
#include "cli/ps/ps_jobs.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/shared_file.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct listed_process *processes;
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

/* Even root sees only its own jobs. A host is a network namespace. */
static bool is_mine_and_here(int process)
{
    struct stat folder, theirs, ours;
    if (fstat(process, &folder) != 0 || folder.st_uid != geteuid())
        return false;
    return stat("/proc/self/ns/net", &ours) != 0 ||
           (fstatat(process, "ns/net", &theirs, 0) == 0 && theirs.st_ino == ours.st_ino);
}

/* A rank may be writing, so it is read until it reads the same twice. */
static bool read_ps_record(int descriptors, const char *number, struct ps_record *ps_record)
{
    enum { ATTEMPTS = 5 };
    char now[PS_RECORD_BYTES + 2], before[sizeof now] = "";
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (read_at(descriptors, number, now, sizeof now) != PS_RECORD_BYTES)
            return false;
        if (memcmp(now, before, PS_RECORD_BYTES) == 0)
            break;
        memcpy(before, now, PS_RECORD_BYTES);
    }
    return ps_record_decode(now, ps_record);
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

static bool find_ps_record(int process, int pid, struct ps_record *ps_record)
{
    int descriptors = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *list = descriptors < 0 ? NULL : fdopendir(descriptors);
    if (!list)
        return false;
    bool found = false;
    for (const char *number; !found && (number = shared_file_find(list, PS_RECORD_FILE));)
        found = read_ps_record(descriptors, number, ps_record) && has_inner_pid(process, pid, ps_record->pid);
    closedir(list);
    return found;
}

static int find_processes(void)
{
    DIR *proc = opendir("/proc");
    if (!proc || access("/proc/self", F_OK) != 0)
        die("cannot look for jobs, since /proc cannot be read: %s", reason_of(errno));
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        int64_t pid;
        if (!text_to_integer(entry->d_name, 1, INT_MAX, &pid))
            continue;
        int process = openat(dirfd(proc), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (process < 0)
            continue;
        struct listed_process found;
        if (is_mine_and_here(process) && find_ps_record(process, (int)pid, &found.ps_record)) {
            found.usage = usage_of((pid_t)pid);
            processes = reallocate(processes, (size_t)count + 1, sizeof *processes);
            processes[count] = found;
            count += found.usage.pid != 0;
        }
        close(process);
    }
    closedir(proc);
    return count;
}

static int compare_processes(const void *left, const void *right)
{
    const struct ps_record *one = &((const struct listed_process *)left)->ps_record,
                           *other = &((const struct listed_process *)right)->ps_record;
    if (one->tag != other->tag)
        return one->tag < other->tag ? -1 : 1;
    return one->role != other->role ? one->role - other->role : one->rank - other->rank;
}

static int compare_ages(const void *left, const void *right)
{
    int64_t one = ((const struct listed_job *)left)->processes->usage.age_ms,
            other = ((const struct listed_job *)right)->processes->usage.age_ms;
    return (one < other) - (one > other);
}

static char *command_of(const struct listed_process *process)
{
    if (process->ps_record.role != ROLE_RANK)
        return duplicate_text(process->ps_record.command);
    char path[32], words[sizeof process->ps_record.command];
    snprintf(path, sizeof path, "/proc/%d/cmdline", process->usage.pid);
    size_t length = read_at(AT_FDCWD, path, words, sizeof words);
    for (size_t i = 0; i + 1 < length; i++)
        if (!words[i])
            words[i] = ' ';
    return duplicate_text(words);
}

struct listed_job *ps_find_jobs(int *count)
{
    int process_count = find_processes();
    *count = 0;
    if (!process_count)
        return NULL;
    qsort(processes, (size_t)process_count, sizeof *processes, compare_processes);
    jobs = allocate_zeroed((size_t)process_count, sizeof *jobs);
    for (const struct listed_process *each = processes; each < processes + process_count; each++) {
        const struct ps_record *ps_record = &each->ps_record;
        if (each == processes || ps_record->tag != each[-1].ps_record.tag)
            jobs[(*count)++] = (struct listed_job){
                .name = ps_record->role == ROLE_AGENT ? format_text("%s:%d", ps_record->root_host, ps_record->root_pid)
                                                      : format_text("%d", each->usage.pid),
                .command = command_of(each),
                .processes = each};
        jobs[*count - 1].process_count++;
    }
    qsort(jobs, (size_t)*count, sizeof *jobs, compare_ages);
    return jobs;
}

const struct listed_job *ps_job_named(const struct listed_job *all, int count, const char *name)
{
    int64_t pid = 0;
    bool is_pid = text_to_integer(name, 1, INT_MAX, &pid);
    for (const struct listed_job *listed = all; count--; listed++) {
        if (strcmp(listed->name, name) == 0)
            return listed;
        for (int member = 0; is_pid && member < listed->process_count; member++)
            if (listed->processes[member].usage.pid == pid)
                return listed;
    }
    return NULL;
}
