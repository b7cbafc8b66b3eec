/* MPI's sends. */
#pragma once

#include "message/core/sender.h"

/* A ready send is a standard one. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED };

int send_blocking(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                  enum send_mode mode);
int send_nonblocking(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                     struct request **request, enum send_mode mode);
void send_persistent(const void *buffer, int64_t count, struct datatype *type, int dest, int tag, struct comm *comm,
                     struct request **request, enum send_mode mode);

/* The methods of a persistent send to a process, unless it is buffered. */
extern HIDDEN const struct request_methods persistent_send;

/* Starts a standard send without making progress. Returns null if it is over already. */
struct request *send_begin(const void *buffer, int64_t count, struct datatype *type, int dest, int tag,
                           struct comm *comm, unsigned flags);

/* The same for `bytes` that were packed from an array of `type` just now. If that has failed, so does the send. */
struct request *send_begin_packed(const void *packed, int64_t bytes, const struct datatype *type, int dest, int tag,
                                  struct comm *comm);

/* The program may now compute for long, so a send that had to queue gets one more chance. */
void send_nudge(const struct request *request);

static inline struct envelope send_envelope(const struct comm *comm, int tag)
{
    return (struct envelope){comm->context, comm->rank, tag};
}

static inline ALWAYS_INLINE bool send_try_small(const void *buffer, int64_t count, const struct datatype *type,
                                                int dest, int tag, const struct comm *comm)
{
    if (unlikely(!comm_is_direct_dest(comm, dest)))
        return false;
    struct peer *peer = main_channel.direct_peers[(unsigned)group_peer(comm->peers, dest)];
    return likely(peer) && sender_try_small(peer, send_envelope(comm, tag), 0, buffer, type,
                                            datatype_bytes(type, count), &activity.shm_bytes_sent);
}

/* These two put the path of a small message into their entry points. */
static inline ALWAYS_INLINE int send_standard(const void *buffer, int64_t count, struct datatype *type, int dest,
                                              int tag, struct comm *comm)
{
    if (likely(send_try_small(buffer, count, type, dest, tag, comm)))
        return MPI_SUCCESS;
    return send_blocking(buffer, count, type, dest, tag, comm, SEND_STANDARD);
}

static inline ALWAYS_INLINE int send_standard_nonblocking(const void *buffer, int64_t count, struct datatype *type,
                                                          int dest, int tag, struct comm *comm,
                                                          struct request **request)
{
    if (unlikely(!send_try_small(buffer, count, type, dest, tag, comm)))
        return send_nonblocking(buffer, count, type, dest, tag, comm, request, SEND_STANDARD);
    *request = &finished_send;
    return MPI_SUCCESS;
}

/* A send and a receive in one call. */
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
