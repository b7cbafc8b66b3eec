/* Ordered sets of processes. A process is its number in the peer table: for this job's ranks, their rank in the job. */
#pragma once

#include "object/session.h"

struct group {
    struct object object;
    int size;
    int rank;                /* of this process, or MPI_UNDEFINED */
    int first, stride;       /* the members, where they form a range */
    bool has_external_peers; /* some members are of other jobs; it holds references to all */
    int *members;            /* the members, if they are not a range; else null */
    int *ranks_by_peer;      /* for searching `members`; null until first needed */
    struct session *session; /* retained; null in the world model */
};

static inline int group_peer(const struct group *group, int rank)
{
    return unlikely(group->members) ? group->members[rank] : group->first + rank * group->stride;
}

/* Both give the caller a reference. A group without members is MPI_GROUP_EMPTY. */
struct group *group_of_range(int first, int stride, int size);

/* Takes over `members`, which came from allocate(), and stores a range as a range. */
struct group *group_of_members(int *members, int size);

/* Makes a new group part of `session`, which may be null, and returns the group. */
struct group *group_in_session(struct group *group, struct session *session);

/* Some ranks of `parent`, in its session. Takes over `ranks`, which came from allocate(). */
struct group *group_of_ranks(const struct group *parent, int *ranks, int size);

/* The members of two disjoint groups, in their session. */
struct group *group_concatenate(const struct group *front, const struct group *back);

/* The rank of a peer in the group, or MPI_UNDEFINED. */
int group_rank_of(struct group *group, int peer);

/* The first member of this job that is now on another host, or -1. */
int group_member_elsewhere(const struct group *group);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int group_compare(const struct group *one, struct group *other);
