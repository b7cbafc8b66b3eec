/* Calls: small frames that run a handler in their receiver, with no receive. They keep their order among themselves. */
#pragma once

#include "message/core/peer.h"

enum call_kind { CALL_PORT, CALL_WINDOW, CALL_CROSSING, CALL_VOTE, CALL_KINDS };
enum { CALL_PAYLOAD_LIMIT = 16384 };

struct call {
    int peer; /* the other process */
    uint64_t subject;
    int64_t argument;
    const void *payload;
    size_t length;
};

/* It runs inside progress, perhaps on the service thread. It may send, and post internal receives, but not wait.
 * A process that wants its calls served while the program is outside MPI uses transports_demand_service. */
typedef void call_handler(const struct call *call);

/* Calls of a kind that has no handler are dropped. */
void call_listen(enum call_kind kind, call_handler *handler);

/* Never waits: if there is no room, it keeps a copy. A caller that makes many waits while the peer is congested. */
void call_send(enum call_kind kind, const struct call *call);

static inline bool call_is_congested(int peer)
{
    return peer_get(peer)->control_bytes > 4 * CALL_PAYLOAD_LIMIT;
}

static inline bool call_is_queued(int peer)
{
    return peer_get(peer)->control_bytes > 0;
}

void call_on_frame(int peer, const union header *header, const void *payload, size_t length);
