/* The receiving side of the eager and rendezvous protocols. */
#pragma once

#include "message/core/matching.h"
#include "message/core/peer.h"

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

/* A checkpoint voids the place in an RTS, and moves its send to the main channel. */
static inline bool rts_is_stale(const struct rts *rts)
{
    return unlikely(rts->place.restarts != transports.restarts);
}

static inline struct peer *rts_sender(const struct rts *rts, struct peer *peer)
{
    return rts_is_stale(rts) ? peer_get(peer->link.peer) : peer;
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
