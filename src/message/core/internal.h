/* Messages that the library sends for itself, such as the steps of a collective. */
#pragma once

#include "message/core/request.h"

struct internal_message {
    uint64_t context;
    int source; /* the sender's rank, in whatever numbering both sides use */
    int tag;
    /* Its low 24 bits travel with the message. A receive whose own signature differs fails with MPI_ERR_NOT_SAME, and
     * one whose size differs with MPI_ERR_TRUNCATE, also if the message is shorter, unless it has
     * SIGNATURE_MAY_BE_SHORT. 0 turns both checks off. Only odd signatures have a hash of the size in their low bits.
     */
    uint32_t signature;
    void *base;
    int64_t count;
    struct datatype *type;
};

/* Both return null if the transfer is already over and went well. Otherwise the caller owns the request, which may be
 * complete already; if it is not, the caller may set `on_complete`. Neither waits, and neither runs tasks.
 * A receive is matched by its envelope alone; its `peer`, which may be ANY, is whose loss fails it. */
struct request *internal_send(const struct internal_message *message, int peer);
struct request *internal_receive(const struct internal_message *message, int peer, const struct fold *fold);

/* Cancels a send or a receive, if it has not been matched. It may complete at once or later. */
void internal_cancel(struct request *request);
