/* Matching: the receives that wait for a message, and the messages that wait for a receive.
 *
 * Each is a list in order of age. Most matches are found at its front; only when a search gets past the first few
 * elements is the list indexed, so no search costs more than a constant, averaged over the elements added. */
#pragma once

#include "message/core/request.h"

/* A message, or its RTS, that came before its receive. */
struct unexpected {
    struct list link;
    struct envelope envelope;
    struct peer *peer;
    struct rts rts; /* only `total` unless `is_rts` */
    uint32_t signature;
    uint32_t arrived; /* bytes of `data` */
    bool is_rts;
    uint8_t indexed_shapes;
    const struct message_origin *origin; /* only with SIGNATURE_HAS_ORIGIN */
    struct index_entry entries[SHAPES];
    _Alignas(16) char data[];
};

struct request *matching_search_receives(const struct envelope *message);
/* Gives each posted receive its `sequence`. */
void matching_index_receives(struct message_channel *channel);
void matching_unindex_receive(struct transfer *transfer);
struct unexpected *matching_search_unexpected(const struct envelope *pattern);
/* The next oldest after `previous`, which matches too and is still queued, or null. */
struct unexpected *matching_next_unexpected(const struct envelope *pattern, const struct unexpected *previous);
void matching_remove_unexpected(struct unexpected *unexpected);
void matching_stop(void);

/* Sets up the further channels, and moves to each what is to be matched there. */
void matching_spread(struct message_channel *const channels[static CHANNELS]);

/* After news of a peer: loss_sweep must look at every posted receive again. */
static inline void matching_forget_sweeps(void)
{
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next)
        channel->swept_sequence = 0;
}

static inline void matching_post_in(struct message_channel *channel, struct transfer *transfer)
{
    transfer->stage = RECEIVE_POSTED;
    transfer->has_site = false;
    transfer->sequence = 0;
    list_append(&channel->posted_receives, &transfer->link);
}

static inline void matching_post(struct transfer *transfer)
{
    matching_post_in(channel_of(&transfer->envelope), transfer);
}

static inline void matching_withdraw(struct transfer *transfer)
{
    list_remove(&transfer->link);
    transfer->stage = TRANSFER_IDLE;
    if (unlikely(transfer->sequence))
        matching_unindex_receive(transfer);
}

/* The oldest receive that matches, or null. */
static inline struct request *matching_find_receive(const struct message_channel *channel,
                                                    const struct envelope *message)
{
    const struct list *posted = &channel->posted_receives;
    if (list_is_empty(posted))
        return NULL;
    struct request *request = CONTAINER_OF(posted->next, struct request, transfer.link);
    return likely(envelope_matches(&request->transfer.envelope, message)) ? not_null(request)
                                                                          : matching_search_receives(message);
}

/* The same, and removes it. */
static inline struct request *matching_take_receive(const struct envelope *message)
{
    struct request *request = matching_find_receive(channel_of(message), message);
    if (request)
        matching_withdraw(&request->transfer);
    return request;
}

/* The oldest unexpected message that matches, or null. */
static inline struct unexpected *matching_find_unexpected(const struct envelope *pattern)
{
    return list_is_empty(&channel_of(pattern)->unexpected_queue) ? NULL : matching_search_unexpected(pattern);
}

/* Queues an unexpected message with room for `bytes` of data. Past unexpected_limit, it may pause `peer`. */
struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes);

/* For one that has left the queue. */
void unexpected_free(struct unexpected *unexpected);

/* A checkpoint ends all pauses. Before it lets the senders go on, this pauses one again that has too much here. */
void unexpected_renew_pause(struct peer *peer);

/* For a thread with only the lock of the peer's channel. The first queues a whole message, unless that might pause or
 * discard something. The last unqueues and frees one that the second allows. */
bool unexpected_keep_in_channel(struct peer *peer, const union header *header, const void *payload, size_t length);
bool unexpected_is_channels_own(const struct unexpected *unexpected);
void unexpected_drop_in_channel(struct unexpected *unexpected);

/* Receives into nothing one that has left the queue. */
void unexpected_sink(struct unexpected *unexpected);

/* Discards the messages of a communicator that has been freed or revoked, and those that come for it later. */
void unexpected_discard_context(uint64_t context);
bool unexpected_context_was_freed(uint64_t context);

/* Discards a new unexpected message if it is one of those. */
void unexpected_screen(struct unexpected *unexpected);

/* Withdraws the RTS of the send `token`, and tells its sender so, unless it has been matched. */
void unexpected_cancel(struct peer *peer, uint64_t token);

void unexpected_stop(void);
