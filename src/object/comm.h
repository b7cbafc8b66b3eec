/* The communicator record. src/comm/ makes communicators. */
#pragma once

#include "object/group.h"

/* A communicator's context has these bits clear, so that each kind of traffic has its own. */
enum { CONTEXT_COLLECTIVE = 1, CONTEXT_PARTITIONED = 2, CONTEXT_BITS = 3 };

/* The bits above those name its channel, for a process with threads. */
enum { CHANNELS = 16, CONTEXT_CHANNEL_SHIFT = 2, CONTEXT_CHANNEL_BITS = (CHANNELS - 1) << CONTEXT_CHANNEL_SHIFT };

static inline unsigned context_channel(uint64_t context)
{
    return (context & CONTEXT_CHANNEL_BITS) >> CONTEXT_CHANNEL_SHIFT;
}

/* Where the members of a communicator's local group are. */
enum spread { SPREAD_UNKNOWN, SPREAD_NONE, SPREAD_OVER_HOSTS, SPREAD_OVER_JOBS };

struct comm {
    struct object object;
    uint64_t context;
    int rank, size;           /* in `group` */
    int peer_count;           /* the size of `peers` */
    int direct_peer_count;    /* the same for the fast paths, but 0 unless comm_is_whole */
    struct group *group;      /* the local group */
    struct group *peers;      /* whom ranks in messages refer to: `group`, or the remote group */
    struct comm *local;       /* of an inter-communicator, an intra-communicator over its local group; otherwise null */
    uint64_t creations;       /* constructors called so far that were collective over all of it */
    uint64_t collectives[2];  /* how many have started: blocking ones, and others */
    struct shm_area *area;    /* for collectives through shared memory; null until enough have been called */
    struct area_lease *lease; /* from the time when the members begin to agree on areas */
    uint64_t shm_area_uses;   /* blocking collectives so far that could have used `area` */
    enum spread spread;       /* unknown until a collective needs it */
    struct host_layout *hosts; /* if the members are on several hosts, and some share one */
    struct send_buffer *send_buffer;
    struct neighbors *neighbors; /* null without a topology */
    struct session *session;     /* that of `group`, which retains it; null in the world model */
    bool was_freed;              /* by the program, so that its context will never be used again */
    unsigned hints;              /* see comm/hints.h */
    uint64_t
        direct_context; /* `context` for the receive that needs no request, but no message's unless comm_is_whole */
    bool is_revoked;
    bool has_raised_loss;   /* a call on it has failed since it ceased to be whole */
    bool fails_with_owner;  /* others may have left a constructor over a loss there, before its steps here */
    int acknowledged;       /* so many of its failed members, in the order in which they were lost */
    uint64_t agreements[3]; /* how many of each kind have started */
    struct comm *owner;     /* of one of the library's own, which is revoked along with it; may be null */

    struct device_call *device_call; /* a collective on GPU memory, until it has a schedule or is over */
    uint32_t step_spoiler;           /* 0, unless that call has failed: it then makes steps disagree */
    struct {
        uint64_t meetings;
        int64_t met_at;
    } profiled; /* see runtime/profile_details.c */
};

/* Null while the world model is not initialized. */
extern HIDDEN struct comm *comm_world, *comm_self;

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->local != NULL;
}

/* False for good once it is revoked or, with fault tolerance, has lost a member. */
static inline bool comm_is_whole(const struct comm *comm)
{
    return comm->direct_peer_count != 0;
}

static inline void comm_mark_damaged(struct comm *comm)
{
    comm->direct_peer_count = 0;
    comm->direct_context = ~comm->context;
}

/* Whether it is whole, and `rank` is one of its peers. The check of the argument is thus the fast paths' only test. */
static inline bool comm_is_direct_dest(const struct comm *comm, int rank)
{
    return (unsigned)rank < (unsigned)comm->direct_peer_count;
}

static inline bool comm_is_direct_source(const struct comm *comm, int rank)
{
    return likely(comm_is_direct_dest(comm, rank)) || (opaque(rank) == MPI_ANY_SOURCE && comm_is_whole(comm));
}

/* It takes time in proportion to all objects, so it is for failures. */
void comms_visit(void (*visit)(struct comm *comm, void *argument), void *argument);

/* The part of a topology that the neighbourhood collectives need. comm/topology.h has the rest. */
struct neighbors {
    int source_count, destination_count;
    int *sources, *destinations; /* ranks, or MPI_PROC_NULL */
    bool cartesian;              /* block i, sent toward one side of a dimension, arrives as block i ^ 1 */
};
