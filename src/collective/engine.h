/* The engine, which runs a schedule over messages. */
#pragma once

#include "collective/collective.h"
#include "collective/row.h"
#include "message/core/origin.h"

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
    COLLECTIVE_NEIGHBORS,
    /* These communicate only in checking mode. */
    COLLECTIVE_DUP,
    COLLECTIVE_SUBSET,
    COLLECTIVE_TOPOLOGY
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

/* Another job may not be in checking mode. */
static inline bool argument_check_applies(const struct comm *comm)
{
    return !comm->group->has_external_peers && !comm->peers->has_external_peers;
}

/* For checking mode: inserts a comparison of all ranks' arguments before the schedule's steps. */
void argument_check_prepend(struct schedule *schedule, struct comm *comm, const struct agreement *agreement,
                            enum form form) COLD;

/* The same for each block and its receiver, before engine_launch. A single block is a row's first, and `kind` says
 * where the blocks go. */
void pair_check_prepend(struct schedule *schedule, struct comm *comm, enum collective_kind kind, int root,
                        const struct row *sent, const struct row *received) COLD;

/* Appends steps that gather `own` from all ranks, of both groups, and compare the results, which must give the same
 * error everywhere. Then moves the first `own_steps` behind them. */
void argument_check_insert(struct schedule *schedule, struct comm *comm, size_t own_steps, struct array own,
                           comparison *compare) COLD;

/* The origin of a rank's MPI_Finalize, with its site if the check of that call's arguments has brought it here. */
struct message_origin argument_check_finalize_of(int peer) COLD;

/* For a constructor that sends nothing: in checking mode, a collective that only compares the calls. It blocks if
 * `request` is null, and otherwise may store one. */
int argument_check_constructor(struct comm *comm, enum collective_kind kind, struct request **request);
