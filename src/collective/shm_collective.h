/* Blocking collectives through shared memory, for a communicator whose members are all on this host.
 * Each returns false if it declines the call, as it then does on every rank, or a checkpoint has withdrawn it. `*error`
 * must be 0 at first. */
#pragma once

#include "collective/engine.h"
#include "collective/row.h"

static inline bool may_use_shm(const struct comm *comm, enum form form)
{
    return (form == FORM_BLOCKING || form == FORM_INTERNAL) && !comm_is_inter(comm);
}

/* False if shared memory is sure to decline a call that only moves blocks, whose mean size is above EAGER_LIMIT. */
bool shm_collective_may_take(enum collective_kind kind, int64_t bytes, struct comm *comm, enum form form);

bool shm_collective_barrier(struct comm *comm, enum form form, int *error);
bool shm_collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
                          enum form form, int *error);
bool shm_collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                           int root, struct comm *comm, enum form form, int *error);
bool shm_collective_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm,
                                   enum form form, int *error);
bool shm_collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                              struct comm *comm, enum form form, int *error);

/* Data that is in place is passed as the place where it is. The first is a gather or a scatter of two ranks. */
bool shm_collective_rooted(enum collective_kind kind, struct array own, struct array blocks, int root,
                           struct comm *comm, enum form form, int *error);
bool shm_collective_allgather(struct array own, const struct row *row, struct comm *comm, enum form form, int *error);
bool shm_collective_alltoall(struct array outgoing, struct array incoming, struct comm *comm, enum form form,
                             int *error);
bool shm_collective_alltoallv(const struct row *outgoing, const struct row *incoming, struct comm *comm, enum form form,
                              int *error);
