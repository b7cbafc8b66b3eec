/* A send and a receive in one call. */
#pragma once

#include "message/core/request.h"

int sendrecv_blocking(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                      void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                      struct comm *comm, MPI_Status *status);
void sendrecv_nonblocking(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                          void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                          struct comm *comm, struct request **request);

int sendrecv_replace_blocking(void *buffer, int64_t count, struct datatype *type, int dest, int sendtag, int source,
                              int recvtag, struct comm *comm, MPI_Status *status);
int sendrecv_replace_nonblocking(void *buffer, int64_t count, struct datatype *type, int dest, int sendtag, int source,
                                 int recvtag, struct comm *comm, struct request **request);
