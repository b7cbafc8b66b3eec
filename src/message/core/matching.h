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
    struct index_entry entries[SHAPES];
    _Alignas(16) char data[];
};

struct request *matching_search_receives(const struct envelope *message);
/* Gives each posted receive its `sequence`. */
void matching_index_receives(void);
void matching_unindex_receive(struct transfer *transfer);
struct unexpected *matching_search_unexpected(const struct envelope *pattern);
/* The next oldest after `previous`, which matches too and is still queued, or null. */
struct unexpected *matching_next_unexpected(const struct envelope *pattern, const struct unexpected *previous);
void matching_remove_unexpected(struct unexpected *unexpected);
void matching_stop(void);

static inline void matching_post(struct transfer *transfer)
{
    transfer->stage = RECEIVE_POSTED;
    transfer->sequence = 0;
    list_append(&main_channel.posted_receives, &transfer->link);
}

static inline void matching_withdraw(struct transfer *transfer)
{
    list_remove(&transfer->link);
    transfer->stage = TRANSFER_IDLE;
    if (unlikely(transfer->sequence))
        matching_unindex_receive(transfer);
}

/* Removes and returns the oldest receive that matches, or null. */
static inline struct request *matching_take_receive(const struct envelope *message)
{
    if (list_is_empty(&main_channel.posted_receives))
        return NULL;
    struct request *request = CONTAINER_OF(main_channel.posted_receives.next, struct request, transfer.link);
    if (unlikely(!envelope_matches(&request->transfer.envelope, message)))
        request = matching_search_receives(message);
    if (request)
        matching_withdraw(&request->transfer);
    return request;
}

/* The oldest unexpected message that matches, or null. */
static inline struct unexpected *matching_find_unexpected(const struct envelope *pattern)
{
    return list_is_empty(&main_channel.unexpected_queue) ? NULL : matching_search_unexpected(pattern);
}

/* Queues an unexpected message with room for `bytes` of data. Past unexpected_limit, it may pause `peer`. */
struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes);

/* For one that has left the queue. */
void unexpected_free(struct unexpected *unexpected);

/* Discards the messages of a communicator that has been freed, and those that come for it later. */
void unexpected_discard_context(uint64_t context);

/* Discards a new unexpected message if it is one of those. */
void unexpected_screen(struct unexpected *unexpected);

void unexpected_stop(void);
