/* What a rank tells its launcher once it has waited for a while, so that a job that cannot go on can be explained. */
#pragma once

#include "base/compiler.h"

enum { NOBODY = -1 };

enum wait_state {
    WAIT_COMPUTING,
    WAIT_ASLEEP,  /* until it says otherwise */
    WAIT_POLLING, /* it tests in vain, and repeats this while that lasts */
};

enum { POLLING_REPEAT_SECONDS = 2 };

struct wait_report {
    int state;       /* a wait_state */
    bool is_certain; /* only a signal from a rank of this job can end the wait */
    bool has_open_port;
    bool is_collective; /* and blocking */
    int32_t peer;       /* the rank in the job that it waits for, or NOBODY */
    int64_t waited_ms;
    /* Counts of doorbell rings and of bytes on sockets. While the job's two sums differ, a message is in flight. */
    uint64_t signals_sent, signals_received;
    /* With fault tolerance, how many ranks it knows to have ended. If any, the counts are only of sockets to the rest,
     * and it is certain only if no sleeper on its host has been rung. */
    int32_t known_ends;
    uint64_t site_offset; /* of the call, in `site` */
    char call[40];
    char subject[160]; /* what it waits for; the peer's rank follows it */
    char near_miss[200];
    char site[256];
};

/* Only a rank that mpiexec started has somebody to tell. */
void job_send_wait_report(const struct wait_report *wait_report);
