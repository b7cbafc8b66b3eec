/* What a process on this host has used, and what it is doing. */
#pragma once

#include "base/serial.h"

#include <sys/types.h>

struct usage {
    int32_t pid; /* 0 if there is no such process */
    bool is_stopped;
    int64_t cpu_ms, age_ms;
    int64_t resident_bytes;
};

struct usage usage_of(pid_t pid);
pass_function pass_usage;

/* The letter of proc(5), or 0 if it is gone. */
char usage_state(pid_t thread);

bool usage_has_name(pid_t thread, const char *name);

/* Whether it runs, or waits for a CPU or a disk. */
bool usage_is_busy(pid_t thread);

/* Whether it ignores SIGHUP, as under nohup, or handles it. */
bool usage_outlasts_hangup(pid_t pid);

/* Its pid and name, for a message. The caller frees that. */
char *usage_describe(pid_t pid);
