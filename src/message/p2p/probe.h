/* Probes, and the receives of messages that a probe has matched. */
#pragma once

#include "message/core/request.h"

struct message {
    struct object object;
    struct unexpected *unexpected;
    struct comm *comm;
};

/* Waits if `found` is null, and takes the message out of the queue unless `message` is. */
int probe(int source, int tag, struct comm *comm, int *found, struct message **message, MPI_Status *status);

int probed_receive_nonblocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                               struct request **request);
int probed_receive_blocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                            MPI_Status *status);
