/* Partitioned communication. */
#pragma once

#include "message/core/progress.h"

int partitioned_send(const void *buffer, int partitions, int64_t count, struct datatype *type, int dest, int tag,
                     struct comm *comm, struct request **request);
int partitioned_receive(void *buffer, int partitions, int64_t count, struct datatype *type, int source, int tag,
                        struct comm *comm, struct request **request);

int partitions_ready_range(int low, int high, struct request *request);
int partitions_ready_list(int length, const int *partitions, struct request *request);
int partition_arrived(struct request *request, int partition, int *flag);

struct partitioned_wait {
    bool is_send;
    int rank, tag;
    /* The first of the sender's partitions that is not ready, or has not arrived. It is -1 for a send whose partitions
     * are all ready, and for a receive whose send has not been made. */
    int missing;
};

/* What an active request waits for. False if it is not partitioned. */
bool partitioned_describe(const struct request *request, struct partitioned_wait *wait);

/* The request that MPI_Parrived asks about, or null if the condition is of another call. */
const struct request *partitioned_awaited(struct condition condition);
