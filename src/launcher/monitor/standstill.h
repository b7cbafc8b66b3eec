/* What the root knows of the ranks' waits, and what follows from it. It does no input or output. */
#pragma once

#include "job/standing.h"

struct rank_view {
    struct standing *standing; /* null while it computes */
    int64_t heard_at;
    uint64_t signals_sent, signals_received;
    int round; /* which of the rank's MPI programs gave those counts */
    bool has_ended;
};

struct standstill {
    struct rank_view *ranks;
    int size;
    int settled;      /* ranks that have ended, or are certain to stay asleep unless signalled */
    uint64_t balance; /* signals sent less those received, as last heard */
    uint64_t changes;
};

void standstill_init(struct standstill *standstill, int size);
void standstill_hear(struct standstill *standstill, int rank, const struct standing *standing, int64_t now);
void standstill_hear_end(struct standstill *standstill, int rank);

/* Its wait, or null if it computes or has ended. */
const struct standing *standstill_wait_of(const struct standstill *standstill, int rank, int64_t now);
int64_t standstill_waited_ms(const struct standstill *standstill, int rank, int64_t now);

/* True of a job that can never go on, provided that nothing changes until every host has been heard from again. */
bool standstill_is_deadlock(const struct standstill *standstill);

/* For how long every remaining rank has waited, with no port open; or 0. */
int64_t standstill_stalled_ms(const struct standstill *standstill, int64_t now);
