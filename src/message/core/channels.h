/* Channels, in which threads send and receive side by side.
 *
 * A process opens them when a second thread of the program sends or receives, or a peer on its host joins one. The
 * program's messages on a communicator are then matched in the channel that its context names. A channel also has a
 * queue, peers, free requests and a lock. The holder of the library's lock has all channels, and runs the same
 * protocols on each; p2p/concurrent.c has what a thread does with a channel's lock alone.
 *
 * A sender moves to a channel's queue by a FRAME_JOIN in the main queue. Its messages in the channel's queue are not
 * read before that frame, so they overtake none of its earlier ones. */
#pragma once

#include "base/channel_lock.h"
#include "message/core/peer.h"
#include "transport/channel_queues.h"

struct thread_channel {
    struct channel_lock lock;
    struct message_channel messages;
    channel_queues *queues; /* null until it has a peer */
    struct object *free_requests;
    uint64_t bytes_sent;             /* not yet in `activity` */
    int64_t looked_at, visited_at;   /* see channels_are_neglected */
    uint64_t seen_waiting[CHANNELS]; /* in each other channel at that look: a frame's number plus one, or 0 */
    unsigned failed_tests, work_before_loan;
    uint32_t read_count_at_sleep;
    alignas(CACHE_LINE) atomic_uint read_count; /* for the other channels' threads */
};

extern HIDDEN struct channels {
    struct thread_channel all[CHANNELS];
    channel_set with_queues, lent;
    channel_set asked;    /* threads have wanted them since the poller last began to wait or sleep */
    channel_set unarmed;  /* their frames do not wake the sleeping poller */
    unsigned recalls;     /* since the poller last found something */
    void *borrower;       /* the latest thread */
    atomic_uint refusals; /* still to come, after a loan that was not worth it */
    atomic_bool are_open, have_threads;
} channels;

/* For a thread with no lock: has the channel lent, unless it is needed under the library's lock. */
bool channels_borrow(struct thread_channel *channel);

/* For a thread inside `channel`: whether something that only the library's lock can do has waited for `patience`. */
bool channels_are_neglected(struct thread_channel *channel, int64_t patience);

/* For the service thread, with no lock. */
void channels_add_workload(struct workload *workload);

/* The rest need the library's lock. */

struct peer *channels_route(uint64_t context, struct peer *peer);

/* Where the program's messages with this context go to reach the process `number`. The answer may change whenever the
 * lock is dropped. */
static inline struct peer *peer_for_context(uint64_t context, int number)
{
    return likely(!transports.has_channels) ? peer_get(number) : channels_route(context, peer_get(number));
}

void channels_on_join(struct peer *peer, uint64_t number);

/* Passes on a frame from each channel that has one, and returns those channels. */
channel_set channels_poll(void);

/* Has each channel's next frame ring the doorbell. False if some hold one, or are about to. */
bool channels_request_ring(void);

/* The same for the poller, whose waiters await these channels. False if it must not sleep; otherwise it may limit the
 * sleep. */
bool channels_announce_sleep(channel_set awaited);
void channels_end_sleep(void);

/* Gives a channel some free requests, and takes them back. */
void channels_stock_requests(struct thread_channel *channel);
void channels_return_requests(void);

/* Unmaps the queues. After a checkpoint, senders join the channels anew. */
void channels_stop(void);
