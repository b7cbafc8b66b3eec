/* Reads a process's CPU time, age, memory and state from /proc/PID/stat. */
#include "launcher/agent/usage.h"

#include "base/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    STATE = 3,
    USER_TICKS = 14,
    SYSTEM_TICKS = 15,
    START_TICKS = 22,
    RESIDENT_PAGES = 24,
    IGNORED = 33,
    CAUGHT = 34
};

struct record {
    char name[16], state; /* no state if there is no such process */
    int64_t fields[CAUGHT + 1];
};

static struct record read_record(pid_t pid)
{
    struct record record = {0};
    char path[32], line[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return record;
    char *next = read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL; /* the name may hold anything */
    close(file);
    const char *name = strchr(line, '(');
    if (!name || !next || strlen(next) < strlen(") S"))
        return record;

    snprintf(record.name, sizeof record.name, "%.*s", (int)(next - name - 1), name + 1);
    record.state = next[2];
    next += strlen(") S");
    for (int field = STATE + 1; field <= CAUGHT; field++)
        record.fields[field] = strtoll(next, &next, 10);
    return record;
}

struct usage usage_of(pid_t pid)
{
    struct record record = read_record(pid);
    if (!record.state)
        return (struct usage){0};
    int64_t *fields = record.fields, ticks = sysconf(_SC_CLK_TCK);
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (struct usage){.pid = pid,
                          .is_stopped = record.state == 'T' || record.state == 't',
                          .cpu_ms = (fields[USER_TICKS] + fields[SYSTEM_TICKS]) * 1000 / ticks,
                          .age_ms =
                              (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - fields[START_TICKS] * 1000 / ticks,
                          .resident_bytes = fields[RESIDENT_PAGES] * sysconf(_SC_PAGESIZE)};
}

void pass_usage(struct serial *serial, void *object)
{
    struct usage *usage = object;
    pass_int(serial, &usage->pid, 0, INT_MAX);
    pass_flag(serial, &usage->is_stopped);
    pass_int64(serial, &usage->cpu_ms);
    pass_int64(serial, &usage->age_ms);
    pass_int64(serial, &usage->resident_bytes);
}

char usage_state(pid_t thread)
{
    return read_record(thread).state;
}

bool usage_has_name(pid_t thread, const char *name)
{
    return strcmp(read_record(thread).name, name) == 0;
}

bool usage_is_busy(pid_t thread)
{
    char state = read_record(thread).state;
    return state == 'R' || state == 'D';
}

bool usage_outlasts_hangup(pid_t pid)
{
    struct record record = read_record(pid);
    return (record.fields[IGNORED] | record.fields[CAUGHT]) & (1 << (SIGHUP - 1));
}

char *usage_describe(pid_t pid)
{
    return format_text("process %d (%s)", pid, read_record(pid).name);
}

pid_t *usage_read_pids(const char *path, size_t *count)
{
    *count = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    pid_t *pids = NULL;
    char *word = NULL;
    for (size_t room = 0; getdelim(&word, &room, ' ', file) > 0;) {
        pids = reallocate(pids, *count + 1, sizeof *pids);
        pids[(*count)++] = (pid_t)strtol(word, NULL, 10);
    }
    free(word);
    (void)fclose(file);
    return pids;
}

pid_t *usage_list_children(pid_t pid, size_t *count, bool *is_any_busy)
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
        size_t more;
        (void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, thread);
        pid_t *children = usage_read_pids(path, &more);
        while (more) {
            all = reallocate(all, *count + 1, sizeof *all);
            all[(*count)++] = children[--more];
        }
        free(children);
        if (is_any_busy && !*is_any_busy)
            *is_any_busy = usage_is_busy(thread);
    }
    if (threads)
        closedir(threads);
    return all;
}
