/* The sending side of the eager and rendezvous protocols. */
#pragma once

#include "message/core/pipeline.h"

enum {
    SEND_SYNCHRONOUSLY = 1, /* completes only once it is matched */
    SEND_ATTENDED = 2,      /* the caller stays in MPI until it completes */
    SEND_TYPED = 4,         /* its signature is that of its type */
    SEND_REGISTERED = 8,    /* its receiver may fetch it */
    SEND_READABLE = 16,     /* its RTS has given its address, for kernel copy */
    SEND_FROM_BUFFER = 32,  /* of MPI_Bsend */
    SEND_FAILED = 64,       /* see sender_set_failed */
    SEND_ANNOUNCED = 128    /* see origin_announce */
};

/* What an eager message is charged beyond its bytes: about what its receiver needs to hold it. */
enum { ENVELOPE_CHARGE = 192 };

/* Sends a message that fits a small frame in shared memory, if nothing is in its way. It touches nothing of the
 * process's, so a channel's lock is enough. */
static inline ALWAYS_INLINE bool sender_try_small(struct peer *peer, struct envelope envelope, uint32_t signature,
                                                  const void *base, const struct datatype *type, int64_t bytes,
                                                  uint64_t *bytes_sent)
{
    uint64_t position;
    shared_queue *queue = link_shared_queue(&peer->link);
    if (unlikely(bytes > SMALL_FRAME_BYTES || !type->direct || peer->eager_credit <= 0 || !queue ||
                 !shared_memory_reserve(&peer->link, &position)))
        return false;
    peer->eager_credit -= ENVELOPE_CHARGE + SMALL_FRAME_BYTES;
    queued_frame *frame = shared_memory_fill(queue, position, displace(base, type->true_lb), (size_t)bytes);
    union header *header = (union header *)queued_frame_header(frame);
    header->envelope = envelope;
    header->label = frame_label(FRAME_WHOLE, signature);
    shared_memory_commit(&peer->link, frame, position, (size_t)bytes, bytes_sent);
    return true;
}

/* The same for any message that fits one frame. */
bool sender_try_whole(struct peer *peer, struct envelope envelope, uint32_t signature, const void *base,
                      const struct datatype *type, int64_t bytes);

/* Describes a send in its request. */
static inline void sender_prepare(struct request *request, struct peer *peer, struct envelope envelope,
                                  const void *base, struct datatype *type, int64_t bytes, unsigned flags)
{
    struct transfer *transfer = &request->transfer;
    transfer->envelope = envelope;
    transfer->peer = peer;
    transfer->base = (void *)base;
    transfer->type = object_retain(&type->object);
    transfer->capacity = bytes;
    transfer->signature = 0;
    transfer->send_flags = (uint8_t)flags;
}

/* In checking mode, has the receiver of a prepared send compare its own type with `type`. */
void sender_declare_type(struct request *request, const struct datatype *type) COLD;

/* For a prepared send whose bytes could not be read just now: starting it only tells its receiver so. */
void sender_set_failed(struct request *request, int error) COLD;

/* Sends as much of a prepared send as there is room for, and leaves the rest to progress. */
void sender_start(struct request *request);

/* For a caller that has read the frames from the peer. The peer gets none if something is in the way. */
void sender_renew_eager_credit(struct peer *peer);

void sender_cancel(struct request *request);

/* For a send that is no longer waiting for its CTS. */
static inline void sender_deregister(struct transfer *transfer)
{
    main_channel.readable_rendezvous -= (transfer->send_flags & SEND_READABLE) != 0;
    transfer->send_flags &= (uint8_t)~SEND_READABLE;
    if (likely(!(transfer->send_flags & SEND_REGISTERED)))
        return;
    transfer->send_flags &= (uint8_t)~SEND_REGISTERED;
    transfer->peer->link.transport->deregister_memory(transfer->registration);
}

/* Sends a little of what waits for each peer, and says whether there was room for any. */
bool sender_flush(void);

/* Sends the rest of an eager message of which a part has left, if there is one. False if there is no room. */
bool sender_finish_eager(struct peer *peer) COLD;

/* Before a sleep: false if something that waits could be sent now. */
bool sender_watch_room(void);

void sender_on_place(struct peer *peer, const union header *header, uint64_t key);
void sender_on_cts(struct peer *peer, const union header *header, uint64_t send_token, const struct gpu_ticket *ticket);
void sender_on_cancelled(struct peer *peer, const union header *header);
