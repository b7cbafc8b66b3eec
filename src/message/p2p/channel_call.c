/* Moving whole messages, and waiting for them, under a channel's lock alone. */
#include "message/p2p/channel_call.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/settings.h"
#include "job/job.h"
#include "message/core/sender.h"

#include <sched.h>

enum {
    SPINS = 64,                   /* then it yields, since threads do not say where they run */
    PATIENCE = 100 * MICROSECOND, /* a longer wait goes on under the library's lock, where it can sleep */
    FAILED_TESTS_PER_YIELD = 8,
    /* How long frames may lie in another channel before this one's thread serves them, if it is idle or busy. */
    IDLE_NEGLECT = 20 * MICROSECOND,
    BUSY_NEGLECT = MILLISECOND,
    FRAMES_PER_LOOK = 256
};

static bool goes_on_waiting(struct channel_wait *wait, int64_t patience)
{
    if (wait->turns++ < SPINS && !job.oversubscribed) {
        cpu_relax();
        return patience > 0;
    }
    int64_t now = clock_nanoseconds();
    wait->since = wait->since ? wait->since : now;
    if (now - wait->since >= patience)
        return false;
    sched_yield();
    return true;
}

bool channel_call_retries(struct thread_channel *channel, enum step_end *step, struct channel_wait *wait)
{
    if (*step == STEP_IDLE && progress_needs_library())
        *step = STEP_DECLINED;
    if (*step == STEP_IDLE && !wait && channels_are_neglected(channel, IDLE_NEGLECT))
        *step = STEP_NEGLECTS;
    bool yields =
        *step == STEP_IDLE && !wait && (job.oversubscribed || ++channel->failed_tests % FAILED_TESTS_PER_YIELD == 0);
    int64_t patience = min64(PATIENCE, settings.spin_time * MICROSECOND);
    channel_lock_leave(&channel->lock);

    if (*step == STEP_NEGLECTS) {
        lock_acquire();
        progress_poll();
        lock_release();
    }
    if (yields)
        sched_yield();
    if (*step == STEP_IDLE && (!wait || goes_on_waiting(wait, patience)))
        return wait;
    *step = STEP_DECLINED;
    return false;
}

static inline void deliver(const struct datatype *type, void *base, const void *payload, size_t length)
{
    if (likely(length <= COPY_SMALL_LIMIT && type->dense))
        copy_small(displace(base, type->true_lb), payload, length);
    else if (length)
        datatype_unpack(type, base, 0, payload, length);
}

static inline void complete(struct thread_channel *channel, struct request *request, const struct envelope *envelope,
                            const void *payload, size_t length)
{
    deliver(request->transfer.type, request->transfer.base, payload, length);
    request->source = envelope->source;
    request->tag = envelope->tag;
    request->bytes = (int64_t)length;
    request->phase = REQUEST_COMPLETE;
    channel->messages.completions++;
}

static inline void finish(struct thread_channel *channel, const struct channel_message *receive,
                          const struct envelope *envelope, const void *payload, size_t length)
{
    deliver(receive->type, receive->base, payload, length);
    status_set(receive->status, envelope->source, envelope->tag, (int64_t)length, false);
    channel->messages.activations++;
    channel->messages.completions++;
}

enum step_end channel_take_frame(struct thread_channel *channel, struct channel_message *receive)
{
    const queued_frame *frame = likely(channel->queues) ? channel_queues_peek(channel->queues) : NULL;
    if (!frame)
        return STEP_IDLE;
    if (unlikely(channel_queues_read_count(channel->queues) % FRAMES_PER_LOOK == 0) &&
        channels_are_neglected(channel, BUSY_NEGLECT))
        return STEP_NEGLECTS;
    const union header *header = (const union header *)queued_frame_header(frame);
    struct peer *peer = channel->messages.peers[channel_queues_sender(channel->queues, frame)];
    if (unlikely(header->label != FRAME_WHOLE || !peer || !peer->has_joined))
        return STEP_DECLINED;
    const void *payload = channel_queues_payload(channel->queues, frame);
    size_t length = queued_frame_length(frame);

    struct request *request = matching_find_receive(&header->envelope);
    if (request) {
        if (unlikely(request->on_complete || !request->comm || (int64_t)length > request->transfer.capacity))
            return STEP_DECLINED;
        matching_withdraw(&request->transfer);
        complete(channel, request, &header->envelope, payload, length);
    } else if (receive && envelope_matches(&receive->envelope, &header->envelope)) {
        if (unlikely((int64_t)length > receive->bytes))
            return STEP_DECLINED;
        finish(channel, receive, &header->envelope, payload, length);
        receive->type = NULL;
    } else if (!unexpected_keep_in_channel(peer, header, payload, length)) {
        return STEP_DECLINED;
    }
    channel_queues_consume(channel->queues, frame);
    atomic_store_explicit(&channel->read_count, channel_queues_read_count(channel->queues), memory_order_relaxed);
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}

/* A FRAME_PAUSE, which declines the call, may be among the frames. A send to this process itself needs their room. */
static NOINLINE enum step_end take_frames(struct thread_channel *channel)
{
    enum step_end step = STEP_DONE;
    for (int i = 0; i < FRAMES_PER_QUEUE && step == STEP_DONE; i++)
        step = channel_take_frame(channel, NULL);
    return step == STEP_DONE ? STEP_IDLE : step;
}

enum step_end channel_send_whole(struct thread_channel *channel, const struct channel_message *send, int peer_number)
{
    struct peer *peer = peer_number < channel->messages.peer_count ? channel->messages.peers[peer_number] : NULL;
    if (unlikely(!peer || !peer->was_joined || send->bytes > LONGEST_CHANNEL_FRAME))
        return STEP_DECLINED;
    if (unlikely(peer->eager_credit <= 0)) {
        enum step_end step = take_frames(channel);
        if (step != STEP_IDLE)
            return step;
        sender_renew_eager_credit(peer);
        if (peer->eager_credit <= 0)
            return STEP_DECLINED;
    }
    size_t length = (size_t)send->bytes;
    void *payload = peer->link.transport->reserve(&peer->link, length);
    if (unlikely(!payload))
        return take_frames(channel);
    if (likely(length <= COPY_SMALL_LIMIT && send->type->dense))
        copy_small(payload, displace(send->base, send->type->true_lb), length);
    else
        datatype_pack(send->type, send->base, 0, payload, length);
    union header header = {.envelope = send->envelope, .label = FRAME_WHOLE};
    channel_queues_commit(&peer->link, &header.frame, length);
    peer->eager_credit -= ENVELOPE_CHARGE + send->bytes;
    channel->bytes_sent += length;
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}

static bool may_take(const struct unexpected *unexpected, int64_t capacity)
{
    return unexpected_is_channels_own(unexpected) && !unexpected->signature && unexpected->rts.total <= capacity;
}

enum step_end channel_take_unexpected(struct thread_channel *channel, const struct channel_message *receive)
{
    struct unexpected *unexpected = matching_find_unexpected(&receive->envelope);
    if (!unexpected)
        return STEP_IDLE;
    if (!may_take(unexpected, receive->bytes))
        return STEP_DECLINED;
    finish(channel, receive, &unexpected->envelope, unexpected->data, unexpected->arrived);
    unexpected_drop_in_channel(unexpected);
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}

enum step_end channel_start_receive(struct thread_channel *channel, struct request *request)
{
    struct unexpected *unexpected = matching_find_unexpected(&request->transfer.envelope);
    if (unlikely(!progress_overlaps() || (unexpected && !may_take(unexpected, request->transfer.capacity))))
        return STEP_DECLINED;
    request_activate_in(&channel->messages, request);
    if (unexpected) {
        complete(channel, request, &unexpected->envelope, unexpected->data, unexpected->arrived);
        unexpected_drop_in_channel(unexpected);
    } else {
        matching_post(&request->transfer);
    }
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}
