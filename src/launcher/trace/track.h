/* A thread's track: turns its calls into events that nest properly, and folds long runs of failed polls. */
#pragma once

#include "job/trace_records.h"
#include "launcher/trace/flights.h"

/* A communicator's quoted name. Calls that are under way keep it when their rank renames or forgets it. */
struct comm_label {
    int users;
    int64_t context;
    char *json;
};

/* TRACE_ABSENT where a call has none. */
struct traced_side {
    int64_t rank, peer, tag, bytes; /* the first in the communicator, the second in the job */
    int64_t count;                  /* of messages */
};

struct traced_call {
    struct traced_call *outer;
    const char *name; /* quoted */
    int64_t start, end, root, error;
    bool is_vain, is_unfinished, has_posted, has_several_comms;
    struct comm_label *comm;
    struct traced_side given, sent, received;
    struct flight *arrivals;
};

enum { FOLDED_FUNCTIONS = 16 }; /* more than MPI has polls */

struct track {
    struct track *next;
    int rank;
    int64_t id, latest;
    struct traced_call *call; /* the innermost */
    /* The run of failed polls: the first ones, and totals. */
    struct traced_call singles[TRACE_SINGLE_POLLS];
    int single_count;
    int64_t polls, time_inside;
    struct {
        const char *name;
        int64_t count;
    } tallies[FOLDED_FUNCTIONS];
};

void comm_label_release(struct comm_label *label);

void track_enter(struct track *track, const char *name, int64_t time, bool is_vain);

/* The rest need a call. These two add to its arguments. */
void track_use_comm(struct track *track, struct comm_label *comm);
void traced_side_add(struct traced_side *side, struct traced_side message);

/* Where the flows of its sends start. */
struct moment track_departure(const struct track *track);

/* The earliest end at which none of its flows points backwards. */
int64_t track_earliest_exit(const struct track *track);
void track_exit(struct track *track, int64_t time);

/* More of the run, the last of which has ended at `time`. */
void track_add_polls(struct track *track, const char *name, int64_t count, int64_t time_inside, int64_t time);

/* Ends the calls that have not returned, and frees the track. */
void track_end(struct track *track, int64_t time);
