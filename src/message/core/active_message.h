/* Active messages: small frames that run a handler in their receiver, with no receive. They arrive in order. */
#pragma once

#include "message/core/peer.h"

enum { AM_PAYLOAD_LIMIT = 16384 };

struct active_message {
    int peer; /* the other process */
    uint64_t subject;
    int64_t argument;
    const void *payload;
    size_t length;
};

/* It runs inside progress, perhaps on the service thread. It may send, and post internal receives, but not wait.
 * A process that wants them handled while the program is outside MPI uses transports_demand_service. */
typedef void am_handler(const struct active_message *message);

/* Messages of a kind that has no handler are dropped. */
static inline void am_listen(enum am_kind kind, am_handler *handler)
{
    messaging.am_handlers[kind] = handler;
}

static inline union header am_header(enum am_kind kind, const struct active_message *message)
{
    return (union header){
        .token = message->subject, .bytes = message->argument, .label = frame_label(FRAME_ACTIVE_MESSAGE, kind)};
}

/* Never waits: if there is no room, it keeps a copy. A caller that makes many waits while the peer is congested. */
static inline void am_send(enum am_kind kind, const struct active_message *message)
{
    peer_send_frame(peer_get(message->peer), am_header(kind, message), message->payload, message->length, NULL);
}

/* With `is_followed`, it may wait to share a system call with the next frame, but no longer than a turn of progress. */
static inline void am_send_ahead(enum am_kind kind, const struct active_message *message, bool is_followed)
{
    struct peer *peer = peer_get(message->peer);
    struct link *link = &peer->link;
    shared_queue *queue = link_shared_queue(link);
    uint64_t position;
    if (likely(queue && message->length <= SMALL_FRAME_BYTES && !peer->control_bytes && !peer->loss &&
               !transports.is_suspended && shared_memory_reserve(link, &position))) {
        queued_frame *frame = shared_memory_fill(queue, position, message->payload, message->length);
        *(union header *)queued_frame_header(frame) = am_header(kind, message);
        shared_memory_commit(link, frame, position, message->length, &activity.shm_bytes_sent);
        return;
    }
    link->is_corked = is_followed;
    am_send(kind, message);
    link->is_corked = false;
}

static inline bool am_is_congested(int peer)
{
    return peer_get(peer)->control_bytes > 4 * AM_PAYLOAD_LIMIT;
}

static inline bool am_is_queued(int peer)
{
    return peer_get(peer)->control_bytes > 0;
}

static inline void am_on_frame(int peer, const union header *header, const void *payload, size_t length)
{
    uint32_t kind = frame_signature(header);
    if (kind < AM_KINDS && messaging.am_handlers[kind])
        messaging.am_handlers[kind](&(struct active_message){peer, header->token, header->bytes, payload, length});
}
