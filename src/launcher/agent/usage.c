/* Reads a process's CPU time, age, memory and state from /proc/PID/stat. */
#include "launcher/agent/usage.h"

#include "base/clock.h"
#include "base/memory.h"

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
                          .age_ms = nanoseconds_of(now) / MILLISECOND - fields[START_TICKS] * 1000 / ticks,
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
