/* Gathers the ranks' details for the profile's web page, and finds out who was late for collectives. Sums are doubles,
 * which are exact as far as the page's JavaScript is, and cannot overflow. */
#pragma once

#include "job/details.h"

enum {
    GRID = 64,                /* the most rows and columns of the heat map */
    EXACT_PAIRS_LIMIT = 32768 /* keeps the page under a megabyte */
};

struct flow {
    int from, to;
    double bytes, messages;
};

/* The traffic from one block of ranks to another. */
struct flow_block {
    double bytes, messages;
    struct flow heaviest;
};

struct site_total {
    struct site_detail first; /* as the rank with the longest call has it */
    double count, time;
    double *time_of, *late; /* by rank: its time there, and how long others have waited for it */
    bool is_sampled;
    char *function, *line; /* null if unknown */
};

struct job_details {
    int size, block; /* the second: ranks to a row of the grid */
    double (*class_times)[CLASSES];
    struct size_bucket {
        double count, bytes;
    } sizes[SIZE_SERIES][SIZE_BUCKETS];
    struct flow_block grid[GRID][GRID];
    struct flow *pairs; /* in order; none if there were too many */
    size_t pair_count;
    bool is_dense;
    struct site_total **sites; /* the longest time first */
    int site_count;
};

void details_open(int size);

/* Takes the bytes of a CONTROL_DETAILS. */
void details_add(int rank, const char *bytes, size_t length);

/* Once, after the last of them. */
const struct job_details *details_finish(void);
