/* The life of a communicator, and what all of its constructors share. */
#pragma once

#include "comm/context.h"
#include "message/core/request.h"
#include "object/info.h"

/* Takes over a reference to each group, also if it fails. `remote` is null for an intra-communicator. The
 * communicator belongs to the session of `group`. */
int comm_create(uint64_t context, struct group *group, struct group *remote, struct errhandler *errhandler,
                struct comm **created);

/* Makes a communicator anew behind the same handle. Its groups are taken over as above. */
int comm_regroup(struct comm *comm, uint64_t context, struct group *group, struct group *remote);

/* Null if there is none, or it has been destroyed. */
struct comm *comm_with_context(uint64_t context);

/* Makes a communicator without a topology yet, from `size` of the parent's ranks: those listed in `ranks`, which it
 * takes over, or else the first ones. Other processes get null. */
int comm_create_for_topology(struct comm *parent, int color, int *ranks, int size, struct comm **created);

/* Has a communicator that serves a step of a call on `owner`, whose members include its own, fail whenever that does.
 */
void comm_depend_on(struct comm *comm, struct comm *owner);

int comm_dup(struct comm *comm, struct comm **created);
int comm_dup_with_info(struct comm *comm, const struct info *info, struct comm **created);

/* A duplicate needs no message, so the request is complete at once. */
int comm_idup(struct comm *comm, const struct info *info, struct comm **created, struct request **request);

int comm_split(struct comm *comm, int color, int key, struct comm **created);

/* For members of one job. Those that take no part call comm_split. */
int comm_split_by_host(struct comm *comm, int key, struct comm **created);
int comm_split_type(struct comm *comm, int split_type, int key, struct info *info, struct comm **created);

/* Does the part of freeing that can wait or fail. The rest follows when the last reference goes. */
int comm_prepare_free(struct comm *comm);

/* Make and end MPI_COMM_WORLD and MPI_COMM_SELF. */
int comm_predefine_all(void);
void comm_undefine_all(void);
