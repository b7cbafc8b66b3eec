/* Blocking collectives through shared memory, for a communicator whose members are all on this host.
 * Each returns false if it declines the call, as it then does on every rank. */
#pragma once

#include "collective/collective.h"
#include "collective/row.h"

bool board_barrier(struct comm *comm, enum form form, int *error);
bool board_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm, enum form form,
                 int *error);
bool board_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op, int root,
                  struct comm *comm, enum form form, int *error);
bool board_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm, enum form form,
                          int *error);
bool board_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                     struct comm *comm, enum form form, int *error);
bool board_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                     int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form, int *error);
bool board_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf, int64_t recvcount,
                    struct datatype *recvtype, struct comm *comm, enum form form, int *error);

void board_release(struct comm *comm);
