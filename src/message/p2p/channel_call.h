/* What the calls of concurrent.h share: running a step inside a channel, and moving whole messages there.
 *
 * This code may write only to its channel, to the channel's peers, requests and communicators, and to what it counts
 * atomically. It calls no callback, explains no error and destroys no object. */
#pragma once

#include "message/core/channels.h"
#include "message/core/matching.h"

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

/* One wait's state, all zero at first. */
struct channel_wait {
    unsigned turns;
    int64_t since;
};

/* After a step that was not done: leaves the channel, and says whether to try again, or else what the call's end is. */
bool channel_call_retries(struct thread_channel *channel, enum step_end *step, struct channel_wait *wait);

/* Repeats `take_step` inside the channel for a short while; only once unless the call `waits`, and only then may the
 * result be STEP_IDLE. */
static inline ALWAYS_INLINE enum step_end channel_call(struct thread_channel *channel, bool waits, void *call,
                                                       enum step_end (*take_step)(struct thread_channel *channel,
                                                                                  void *call))
{
    for (struct channel_wait wait = {0};;) {
        while (unlikely(!channel_lock_enter(&channel->lock)))
            if (!channels_borrow(channel))
                return STEP_DECLINED;
        enum step_end step = take_step(channel, call);
        if (unlikely(step != STEP_DONE)) {
            if (channel_call_retries(channel, &step, waits ? &wait : NULL))
                continue;
            return step;
        }
        /* What one thread leaves in the lists would make every search of the next one long. */
        if (unlikely(channel_lock_has_heir(&channel->lock)) && list_is_empty(&channel->messages.posted_receives) &&
            list_is_empty(&channel->messages.unexpected_queue))
            channel_lock_hand_over(&channel->lock);
        else
            channel_lock_leave(&channel->lock);
        return STEP_DONE;
    }
}

/* The rest are for steps. */

enum step_end channel_send_whole(struct thread_channel *channel, const struct channel_message *send, int peer_number);

/* Takes the next frame, if there is one: STEP_DONE. If no posted receive matches it and `receive` does, that gets it,
 * and its `type` becomes null. `receive` may be null. */
enum step_end channel_take_frame(struct thread_channel *channel, struct channel_message *receive);

/* Gives `receive` the oldest unexpected message that matches, or else returns STEP_IDLE. */
enum step_end channel_take_unexpected(struct thread_channel *channel, const struct channel_message *receive);

/* Completes or posts a prepared receive, which is not yet active. */
enum step_end channel_start_receive(struct thread_channel *channel, struct request *request);
