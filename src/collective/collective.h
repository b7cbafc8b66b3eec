/* The collective operations. Each has a blocking, a nonblocking and a persistent form, made from one schedule. */
#pragma once

#include <inttypes.h>

#include "base/numbers.h"
#include "message/core/request.h"
#include "object/comm.h"

/* A collective matches only one of its own form. Those that do not block store a new request. */
enum form {
    FORM_BLOCKING,
    FORM_INTERNAL, /* the library's own, as in MPI_Comm_split; it blocks, and is numbered with the program's */
    FORM_FINAL,    /* MPI_Finalize's barrier; it blocks, and matches whatever calls the ranks have made before */
    FORM_NONBLOCKING,
    FORM_PERSISTENT, /* the request is inactive */
    /* An entry point adds this where buffers may be in GPU memory. No such form may use shared memory, so the test for
     * it comes after that path, and costs it nothing. See device_call.h. */
    FORM_PLACED = 8
};

static inline bool form_blocks(enum form form)
{
    return form < FORM_NONBLOCKING;
}

/* Whether this process is the root that `root` names. */
static inline bool collective_is_root(int root, const struct comm *comm)
{
    return root == (comm_is_inter(comm) ? MPI_ROOT : comm->rank);
}

/* Whether this process has a share to give to the root or to get from it. In an inter-communicator, the root's own
 * group has none. */
static inline bool collective_has_share(int root)
{
    return root != MPI_ROOT && root != MPI_PROC_NULL;
}

/* How many neighbours this process receives from, and sends to. */
static inline int collective_sources(const struct comm *comm)
{
    return comm->neighbors ? comm->neighbors->source_count : 0;
}

static inline int collective_destinations(const struct comm *comm)
{
    return comm->neighbors ? comm->neighbors->destination_count : 0;
}

/* Whether all members talk through this host's shared memory. */
bool collective_shares_segment(const struct comm *comm);

int collective_barrier(struct comm *comm, enum form form, struct request **request);

int collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm, enum form form,
                     struct request **request);

int collective_gather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                      int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm, enum form form,
                      struct request **request);

int collective_scatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm, enum form form,
                       struct request **request);

int collective_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                         int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                         struct request **request);

int collective_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                        struct request **request);

int collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op, int root,
                      struct comm *comm, enum form form, struct request **request);

int collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                         struct comm *comm, enum form form, struct request **request);

int collective_reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount, struct datatype *type,
                                    struct op *op, struct comm *comm, enum form form, struct request **request);

int collective_reduce_scatter(const void *sendbuf, void *recvbuf, struct numbers recvcounts, struct datatype *type,
                              struct op *op, struct comm *comm, enum form form, struct request **request);

int collective_scan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                    bool inclusive, struct comm *comm, enum form form, struct request **request);

int collective_gatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype, int root,
                       struct comm *comm, enum form form, struct request **request);

int collective_scatterv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                        struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                        int root, struct comm *comm, enum form form, struct request **request);

int collective_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                          struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype,
                          struct comm *comm, enum form form, struct request **request);

int collective_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                         struct datatype *sendtype, void *recvbuf, struct numbers recvcounts, struct numbers rdispls,
                         struct datatype *recvtype, struct comm *comm, enum form form, struct request **request);

int collective_alltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                         const MPI_Datatype *sendtypes, void *recvbuf, struct numbers recvcounts,
                         struct numbers rdispls, const MPI_Datatype *recvtypes, struct comm *comm, enum form form,
                         struct request **request);

/* MPI_Neighbor_allgather if all get the same, `repeated` block, or else MPI_Neighbor_alltoall. */
int collective_neighbor_equal(bool repeated, const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                              void *recvbuf, int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                              enum form form, struct request **request);

int collective_neighbor_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                                   struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype,
                                   struct comm *comm, enum form form, struct request **request);

int collective_neighbor_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                                  struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                                  struct numbers rdispls, struct datatype *recvtype, struct comm *comm, enum form form,
                                  struct request **request);

int collective_neighbor_alltoallw(const void *sendbuf, struct numbers sendcounts, const MPI_Aint *sdispls,
                                  const MPI_Datatype *sendtypes, void *recvbuf, struct numbers recvcounts,
                                  const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, struct comm *comm,
                                  enum form form, struct request **request);

/* For the library's own records. */
static inline int collective_bcast_bytes(void *data, size_t bytes, int root, struct comm *comm)
{
    return collective_bcast(data, (int64_t)bytes, datatype_byte, root, comm, FORM_INTERNAL, NULL);
}

static inline int collective_allgather_bytes(const void *own, size_t bytes, void *all, struct comm *comm)
{
    return collective_allgather(own, (int64_t)bytes, datatype_byte, all, (int64_t)bytes, datatype_byte, comm,
                                FORM_INTERNAL, NULL);
}

/* Frees the memory that is kept from one collective to the next. */
void collectives_stop(void);

#define OWN_SIZES_DIFFER                                                                                   \
    "this rank's send count and type make %" PRId64 " bytes, but its receive count and type make %" PRId64 \
    "; they must be equal"
