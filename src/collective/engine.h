/* The engine, which runs a schedule over messages. */
#pragma once

#include "collective/collective.h"
#include "collective/schedule.h"

/* An empty schedule, which must be given to engine_launch. */
struct schedule *engine_schedule(void);

/* These numbers go on the wire. */
enum collective_kind {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BCAST,
    COLLECTIVE_GATHER,
    COLLECTIVE_SCATTER,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_REDUCE,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_SCAN,
    COLLECTIVE_EXSCAN,
    COLLECTIVE_GATHERV,
    COLLECTIVE_SCATTERV,
    COLLECTIVE_ALLGATHERV,
    COLLECTIVE_ALLTOALLV,
    COLLECTIVE_NEIGHBORS
};

/* Identifies a call exactly, but for its sizes. Messages and shared memory each hash it into the room that they have.
 */
static inline uint32_t collective_call_signature(enum collective_kind kind, int root, const struct op *op)
{
    return (uint32_t)root << 10 | (op ? op->code : 0U) << 5 | kind;
}

/* The arguments that must be the same on all ranks, besides the schedule's op. */
struct agreement {
    enum collective_kind kind;
    int root;
    int64_t bytes;
    const struct datatype *sent, *received; /* for checking mode; null where ranks need not agree */
};

/* Makes the schedule the next collective of `comm`. A message from a rank with other arguments is an error. */
int engine_launch(struct schedule *schedule, struct comm *comm, struct agreement agreement, enum form form,
                  struct request **request);

/* If a schedule of `comm` is under way, it goes on with a copy of that staging buffer, and its messages carry the
 * bytes. */
void engine_move_staging(const struct comm *comm, const char *buffer, char *copy) COLD;

enum { ARGUMENT_CHECK_TEXT_BYTES = 400 };

/* For checking mode: inserts a comparison of all ranks' arguments before the schedule's steps. Returns false, and does
 * not, if `comm` spans several jobs. */
bool argument_check_prepend(struct schedule *schedule, struct comm *comm, const struct agreement *agreement,
                            enum form form) COLD;

/* Takes the data of a STEP_COMPARE. Returns the same error class on every rank, and explains any but MPI_SUCCESS. */
int argument_check_compare(struct array gathered, char why[static ARGUMENT_CHECK_TEXT_BYTES]) COLD;
