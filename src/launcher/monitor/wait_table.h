/* What the root knows of the ranks' waits, and what follows from it. It does no input or output. */
#pragma once

#include "job/wait_report.h"

struct rank_view {
    struct wait_report *wait_report; /* null while it computes */
    int64_t reported_at;
    uint64_t signals_sent, signals_received;
    int round;      /* which of the rank's MPI programs gave those counts */
    int told_round; /* the last one whose ranks have been told that it has ended */
    bool has_ended;
    bool is_between_programs; /* its script goes on */
    bool is_condemned;        /* its death is to come */
};

struct wait_table {
    struct rank_view *ranks;
    int size;
    int settled;      /* ranks that have ended, or are certain to stay asleep unless signalled */
    uint64_t balance; /* signals sent less those received, as last heard */
    uint64_t changes;
    bool has_notices;
};

void wait_table_init(struct wait_table *table, int size);
void wait_table_record(struct wait_table *table, int rank, const struct wait_report *wait_report, int64_t now);
void wait_table_record_end(struct wait_table *table, int rank);

/* With fault tolerance: that round's ranks are being told that this one has ended. */
void wait_table_record_notice(struct wait_table *table, int rank, int round);
void wait_table_record_sentence(struct wait_table *table, int rank);

/* Its wait, or null if it computes or has ended. */
const struct wait_report *wait_table_wait_of(const struct wait_table *table, int rank, int64_t now);
int64_t wait_table_waited_ms(const struct wait_table *table, int rank, int64_t now);

/* True of a job that can never go on, provided that nothing changes until every host has been heard from again. */
bool wait_table_is_deadlock(const struct wait_table *table);

/* For how long every remaining rank has waited, with no port open; or 0. One rank may have been computing instead for
 * all that time: it is then the `straggler`, which is otherwise NOBODY. */
int64_t wait_table_stalled_ms(const struct wait_table *table, int64_t now, int *straggler);
