/* What this process keeps for each process that it has exchanged frames with, and what waits there for room. */
#pragma once

#include "message/core/progress.h"

/* In checking mode: what a peer has said of its next message. See origin.h. */
struct announced_send {
    const struct message_origin *origin; /* null if nothing */
    uint64_t context;
    int64_t time;
};

struct peer {
    /* Eager bytes that may be sent before looking for a FRAME_PAUSE. Positive only while nothing waits in `controls`
     * or `sends` and the peer has not paused this process, so that it is the fast path's only test. */
    int64_t eager_credit;
    struct link link;
    struct message_channel *channel;
    bool has_joined, was_joined; /* in a further channel: a FRAME_JOIN has come from it, or gone to it */
    bool has_paused_us;
    uint8_t slow_one_copies, one_copies_to_skip; /* one_copy.c */
    int64_t since_ack_request;
    int unanswered_ack_requests;
    struct list controls, sends, streams; /* in order of urgency */
    struct device_pipeline *pipeline;     /* while it has copies to or from GPU memory */
    struct list busy;                     /* among the channel's busy peers while any of the four holds something */

    /* Where the next FRAME_MORE goes: to one of the two. */
    struct request *filling_receive;
    struct unexpected *filling_unexpected;
    struct list paused; /* among the peers that this process has paused */

    char *loss; /* null until the peer is lost */
    struct list lost;

    size_t control_bytes; /* in `controls` */
    size_t unexpected_count, held_bytes;
    struct list disconnecting; /* among the external peers that may be forgotten */
    bool was_referenced;       /* so it is this side that ends the connection */
    bool expects_goodbye;      /* it may hold a group with this process, whose end it would take for a death */
    bool was_met;              /* some group has had it */
    int64_t remembered_until;  /* until `was_met`: a group that is being made may still need `has_left` */
    bool has_left; /* its last connection ended in good order, so that not reaching it now is no sign of a death */

    struct announced_send announced;
    uint64_t clock_version; /* race.c: of the last clock that has gone to it */
};

void peers_start(void);
void peers_stop(void);

/* Makes room in the table for a number that is new. */
void peers_admit(int number);

/* After a change to the table, or the opening of channels. */
void peers_set_direct(void);

/* The first leaves its link to the caller; the second is for the main channel. */
struct peer *peer_create(struct message_channel *channel, int number);
struct peer *peer_open(int number);
void peer_close(struct peer *peer);

static inline struct peer *peer_get(int number)
{
    struct peer *peer = main_channel.peers[number];
    return likely(peer) ? peer : peer_open(number);
}

static inline bool peer_has_backlog(const struct peer *peer)
{
    return !list_is_empty(&peer->controls) || !list_is_empty(&peer->sends);
}

static inline bool peer_is_sending(const struct peer *peer)
{
    return peer_has_backlog(peer) || !list_is_empty(&peer->streams) || USES_GPU(peer->pipeline);
}

/* Whether something waits to be sent, other than a stream that waits for its bytes from GPU memory. */
static inline bool peer_needs_room(const struct peer *peer)
{
    if (peer_has_backlog(peer) || list_is_empty(&peer->streams))
        return peer_has_backlog(peer);
    const struct transfer *stream = CONTAINER_OF(peer->streams.next, struct transfer, link);
    return !datatype_is_twin(stream->type) || stream->piece || stream->moved == stream->total;
}

static inline void peer_mark_busy(struct peer *peer)
{
    if (list_is_empty(&peer->busy))
        list_append(&main_channel.busy_peers, &peer->busy);
}

/* Appends to one of the peer's three lists. */
void peer_enqueue(struct peer *peer, struct list *queue, struct list *link);

/* Sends a frame of at most 16 KiB, now or when there is room; then completes `request` unless it is null. */
void peer_send_frame(struct peer *peer, union header header, const void *payload, size_t length,
                     struct request *request);

/* For a checkpoint that has yet to release the transports: sends a frame ahead of all that waits, and waits for room.
 */
void peer_jump_queue(struct peer *peer, union header header, const void *payload, size_t length) COLD;

static inline void peer_send_control(struct peer *peer, union header header, uint64_t word, struct request *request)
{
    peer_send_frame(peer, header, &word, sizeof word, request);
}

/* Sends what there is room for, and says whether there was any. */
bool peer_flush_controls(struct peer *peer);

/* At a checkpoint, on both sides: ends pauses, acknowledgements and offers. A further channel's peer leaves what waits
 * to the main channel's, since the two processes may no longer share a host. */
void peer_restart(struct peer *peer) COLD;

/* Ends the job because a peer has sent `what`, which the protocol rules out. */
_Noreturn void die_of_frame(const char *what) COLD;

/* The request that a frame from `peer` names. Dies unless it is a transfer with that peer at that stage. */
struct request *peer_request(const struct peer *peer, uint64_t token, enum transfer_stage stage);
