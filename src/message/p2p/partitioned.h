/* Partitioned communication. */
#pragma once

#include "message/core/request.h"

int partitioned_send(const void *buffer, int partitions, int64_t count, struct datatype *type, int dest, int tag,
                     struct comm *comm, struct request **request);
int partitioned_receive(void *buffer, int partitions, int64_t count, struct datatype *type, int source, int tag,
                        struct comm *comm, struct request **request);

int partitions_ready_range(int low, int high, struct request *request);
int partitions_ready_list(int length, const int *partitions, struct request *request);
int partition_arrived(struct request *request, int partition, int *flag);
