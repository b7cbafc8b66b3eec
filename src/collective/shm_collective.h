/* Blocking collectives through shared memory, for a communicator whose members are all on this host.
 * Each returns false if it declines the call, as it then does on every rank. */
#pragma once

#include "collective/collective.h"
#include "collective/row.h"

bool shm_collective_barrier(struct comm *comm, enum form form, int *error);
bool shm_collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
                          enum form form, int *error);
bool shm_collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                           int root, struct comm *comm, enum form form, int *error);
bool shm_collective_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm,
                                   enum form form, int *error);
bool shm_collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                              struct comm *comm, enum form form, int *error);
bool shm_collective_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                              int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                              int *error);
bool shm_collective_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                             int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                             int *error);
