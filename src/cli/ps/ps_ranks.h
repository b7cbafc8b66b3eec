/* What `tutti ps` learns of one job's ranks. */
#pragma once

#include "cli/ps/ps_jobs.h"
#include "launcher/monitor/wait_table.h"

struct listed_rank {
    const char *host; /* null if the rank is not known here */
    struct usage usage;
    bool has_answered;
};

struct rank_listing {
    struct listed_rank *ranks;
    struct wait_table waits;
    int64_t taken_at;
    char **hosts;
};

/* Dies with the cause if the job cannot be asked. Names the hosts that are silent, and then returns false. */
bool ps_query_ranks(const struct listed_job *listed, struct rank_listing *listing);
