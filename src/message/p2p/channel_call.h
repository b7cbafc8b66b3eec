/* What the calls of concurrent.h share: running a step inside a channel, and moving whole messages there.
 *
 * This code may write only to its channel, to the channel's peers, requests and communicators, and to what it counts
 * atomically. It calls no callback, explains no error and destroys no object. */
#pragma once

#include "message/core/channels.h"
#include "message/core/matching.h"
#include "message/core/sender.h"

enum step_end {
    STEP_DONE,
    STEP_IDLE,     /* nothing has arrived, or there is no room */
    STEP_DECLINED, /* the call needs the library's lock */
    STEP_NEGLECTS  /* the same, and progress is due elsewhere */
};

/* A send, a receive or a probe. */
struct channel_message {
    struct envelope envelope;
    void *base;
    struct datatype *type;
    int64_t bytes;
    MPI_Status *status;
};

static inline struct thread_channel *channel_of_comm(const struct comm *comm)
{
    return &channels.all[context_channel(comm->context)];
}

typedef enum step_end channel_step(struct thread_channel *channel, void *call);

enum call_kind { CALL_STARTS, CALL_WAITS, CALL_TESTS };

/* Repeats the step inside the channel for a short while. A test takes it once, and alone may return STEP_IDLE. */
enum step_end channel_call(struct thread_channel *channel, enum call_kind kind, channel_step *take_step, void *call);

/* The same where all goes well, to be inlined with its step. If it returns false, channel_call must follow. */
static inline ALWAYS_INLINE bool channel_call_quickly(struct thread_channel *channel, channel_step *take_step,
                                                      void *call)
{
    struct seat *seat = channel_lock_use_bias(&channel->lock);
    if (unlikely(!seat))
        return false;
    bool is_done = take_step(channel, call) == STEP_DONE;
    seat->calls += is_done;
    channel_lock_release_bias(seat);
    return is_done;
}

/* The rest are for steps. */

/* Null unless this process has joined the channel there. */
static inline struct peer *channel_peer(const struct thread_channel *channel, int number)
{
    struct peer *peer = number < channel->messages.peer_count ? channel->messages.peers[number] : NULL;
    return likely(peer && peer->was_joined) ? peer : NULL;
}

enum step_end channel_send_whole(struct thread_channel *channel, const struct channel_message *send, int peer_number);

/* Takes the next frame, if there is one: STEP_DONE. If no posted receive matches it and `receive` does, that gets it,
 * and its `type` becomes null. `receive` may be null. */
enum step_end channel_take_frame(struct thread_channel *channel, struct channel_message *receive);

/* The same for as many frames as it takes to end a posted receive. */
enum step_end channel_await_receive(struct thread_channel *channel, const struct request *request);

/* Gives `receive` the oldest unexpected message that matches, or else returns STEP_IDLE. */
enum step_end channel_take_unexpected(struct thread_channel *channel, const struct channel_message *receive);

/* Activates a prepared receive, and gives it an unexpected message. */
enum step_end channel_start_matched(struct thread_channel *channel, struct request *request,
                                    struct unexpected *unexpected);

/* Activates a prepared receive, and completes or posts it. */
static inline ALWAYS_INLINE enum step_end channel_start_receive(struct thread_channel *channel, struct request *request)
{
    if (unlikely(!list_is_empty(&channel->messages.unexpected_queue))) {
        struct unexpected *unexpected = matching_search_unexpected(&request->transfer.envelope);
        if (unexpected)
            return channel_start_matched(channel, request, unexpected);
    }
    if (unlikely(!progress_overlaps()))
        return STEP_DECLINED;
    request_activate_in(&channel->messages, request);
    matching_post_in(&channel->messages, &request->transfer);
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}
