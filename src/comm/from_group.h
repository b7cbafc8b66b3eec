/* Intra-communicators over a group that the program names. */
#pragma once

#include "object/comm.h"
#include "object/info.h"

int comm_create_subset(struct comm *comm, struct group *group, struct comm **created);
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **created);
int comm_create_from_group(struct group *group, const char *tag, const struct info *info, struct errhandler *errhandler,
                           struct comm **created);

/* The parsed arguments of MPI_Comm_create_from_group and MPI_Intercomm_create_from_groups. */
struct group_call {
    uint64_t seed; /* from the tag */
    unsigned hints;
    struct errhandler *errhandler;
};

int group_call_read(const char *tag, const struct info *info, struct errhandler *errhandler, struct group_call *call);

/* Collective over the group. `seed` and `tag` keep concurrent calls apart. A process outside the group gets null. A
 * revoke of `parent`, which may be null, ends it. */
int comm_create_among(struct comm *parent, struct group *group, uint64_t seed, int tag, struct errhandler *errhandler,
                      struct comm **created);
