/* The root's record in a checkpoint: all that a restart needs to know of the job, apart from its ranks. Only the
 * build that has written it reads it. */
#pragma once

#include "launcher/root/input.h"

#define SAVED_JOB_RECORD "job"

struct saved_job {
    struct launch launch;
    struct plan_output output;
    struct plan_supervision supervision;
    struct saved_input input;
    const char *directory, *prefix;
    char **settings, **given_settings; /* NAME=VALUE: all in the table's order; those that no file has given */
    int timeout;
    bool is_automatic; /* it lies in the folder of --checkpoint */
};

/* Both must last. */
void saved_job_open(const struct plan *plan, const struct launch *launch);

/* For a checkpoint in `folder`. Holds standard input until input_resume. The caller frees the bytes. */
struct blob saved_job_encode(const char *folder);

/* False if the bytes are no such record. They must last. */
bool saved_job_decode(struct blob bytes, struct saved_job *saved);
