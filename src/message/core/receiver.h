/* The receiving side of the eager and rendezvous protocols. */
#pragma once

#include "message/core/matching.h"

/* Describes a receive in its request. Only the second retains the type. */
static inline void receiver_describe(struct request *request, struct envelope pattern, void *base,
                                     struct datatype *type, int64_t capacity)
{
    struct transfer *transfer = &request->transfer;
    transfer->envelope = pattern;
    transfer->base = base;
    transfer->type = type;
    transfer->capacity = capacity;
    transfer->signature = 0;
    transfer->fold.kernel = NULL;
}

static inline void receiver_prepare(struct request *request, struct envelope pattern, void *base, struct datatype *type,
                                    int64_t capacity)
{
    receiver_describe(request, pattern, base, object_retain(&type->object), capacity);
}

/* Gives a prepared receive an unexpected message that has left the queue, and frees that. */
void receiver_take(struct request *request, struct unexpected *unexpected);

static inline void receiver_start(struct request *request)
{
    struct unexpected *unexpected = matching_find_unexpected(&request->transfer.envelope);
    if (likely(!unexpected)) {
        matching_post(&request->transfer);
        return;
    }
    matching_remove_unexpected(unexpected);
    receiver_take(request, unexpected);
}

/* Handles any frame from any transport. */
frame_receiver receiver_on_frame;
/* The same, but it drops those from lost peers. */
frame_receiver receiver_on_frame_unless_lost;
void receiver_on_peers_frame(struct peer *peer, const union header *header, const void *payload, size_t length);
void *receiver_landing(int from, const struct frame_header *frame, size_t length);
