/* A trial is a job of the doctor's probe, on some of the hosts of the user's plan. */
#pragma once

#include "cli/doctor/probe/protocol.h"
#include "launcher/plan/options.h"

struct probe_answer {
    enum grade grade;
    const char *topic, *text;
};

struct trial {
    const int *hosts; /* numbers in the plan, in the order of ranks */
    int host_count, ranks_per_host;
    struct words arguments;
    bool is_bound;
    int awaited; /* the job is ended after so many answers; 0: it ends by itself */

    struct probe_answer *answers;
    int answer_count;
    char *failure; /* the error message of the launcher or the library; NULL on success */
    char *output;  /* which the answers point into */
};

/* Runs them side by side, but never two on one host. Each ends within the plan's timeout, and a few seconds. */
void trials_run(const struct plan *plan, struct trial *trials, int count);

void trial_free(struct trial *trial);
