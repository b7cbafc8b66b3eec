/* The jobs that `tutti ps` finds on this host. */
#pragma once

#include "job/ps_record.h"
#include "launcher/agent/usage.h"

/* A process that has published a ps record. */
struct listed_process {
    struct ps_record ps_record;
    struct usage usage;
};

struct listed_job {
    char *name; /* mpiexec's pid, HOST:PID if that runs elsewhere, or the pid of the lowest rank here */
    char *command;
    const struct listed_process *processes; /* the root or else the agent comes first; ranks are in order */
    int process_count;
};

/* This user's, the oldest first. They last as long as the process. */
struct listed_job *ps_find_jobs(int *count);

/* By its name, or by the pid of one of its listed processes. NULL if there is none. */
const struct listed_job *ps_job_named(const struct listed_job *all, int count, const char *name);
