/* An origin's notes of its one-sided operations, until their targets have them. accesses.h has the plan. */
#pragma once

#include "check/accesses.h"
#include "window/observer.h"

/* For the whole process. Events are numbered by ticks. */
extern HIDDEN struct rank_order {
    uint64_t tick, told, heard;
    bool has_requests;  /* like the field of some window: a fetch that has a request may be under way */
    bool is_unsure;     /* threads may have passed collectives in different orders, or there are too many windows */
    bool shares_memory; /* so it may tell and hear without any call */
} rank_order;

struct outgoing {
    struct access_log log;
    size_t completed, fetched; /* all of the log is complete up to the first, and its fetches up to the second */
    bool is_exclusive, has_lost, is_unconfirmed;
};

struct checked_window {
    struct list link;
    struct win *win;
    struct finding_call making;
    struct outgoing *targets; /* null if some members are of other jobs, which may not be checked */
    size_t noted;             /* in all their logs */
    int samples, buffers;     /* since the last synchronization */
    bool has_requests, has_watched, has_lingered, ends_phase;
    uint32_t phase;
    uint64_t phase_tick, watch_tick, completion_tick;
    uint64_t start_tick, heard_before_start; /* MPI_Win_start orders nothing for the epoch that it opens */
    struct target_accesses own;
};

int window_log_operate(struct win *win, const struct operation *operation, struct request **request,
                       operation_performer *perform);
bool window_log_receive(struct win *win, int rank, const void *payload, size_t length);

/* Call before the program does what completes them. `rank` may be ANY. */
void window_log_complete(struct checked_window *window, int rank, bool only_fetches);

/* Sends what is complete. With `confirms`, it waits until the targets have all that was ever sent. */
void window_log_send(struct checked_window *window, bool confirms);
