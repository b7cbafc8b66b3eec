/* Moving whole messages, and waiting for them, under a channel's lock alone. */
#include "message/p2p/channel_call.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/settings.h"
#include "job/job.h"

#include <sched.h>

enum {
    SPINS = 64,                   /* then it yields, since threads do not say where they run */
    PATIENCE = 100 * MICROSECOND, /* a longer wait goes on under the library's lock, where it can sleep */
    FAILED_TESTS_PER_YIELD = 8,
    /* The CPU went to a process that computes. Waits under the library's lock know how to live beside one. */
    HOGGED_YIELD = 2 * MILLISECOND,
    REFUSALS_AFTER_HOGGING = 16384, /* calls that together take about a time slice */
    /* How long frames may lie in another channel before this one's thread serves them, if it is idle or busy. */
    IDLE_NEGLECT = 20 * MICROSECOND,
    BUSY_NEGLECT = MILLISECOND,
    FRAMES_PER_LOOK = 256
};

/* For a step that has found nothing to do. It may turn `step` into one that ends the call. */
static bool should_yield(struct thread_channel *channel, bool waits, unsigned turns, enum step_end *step)
{
    if (progress_needs_library() || (waits && !settings.spin_time))
        *step = STEP_DECLINED;
    else if (!waits && channels_are_neglected(channel, IDLE_NEGLECT))
        *step = STEP_NEGLECTS;
    else
        return job.oversubscribed || (waits ? turns >= SPINS : ++channel->failed_tests % FAILED_TESTS_PER_YIELD == 0);
    return false;
}

/* Returns whether the wait may go on. `*deadline` is 0 at first. */
static bool yield_until(int64_t *deadline)
{
    if (!*deadline)
        *deadline = clock_nanoseconds() + PATIENCE;
    sched_yield();
    int64_t overdue = clock_nanoseconds() - *deadline;
    if (overdue >= HOGGED_YIELD)
        atomic_store_explicit(&channels.refusals, REFUSALS_AFTER_HOGGING, memory_order_relaxed);
    return overdue < 0;
}

/* Receives that one thread leaves posted would make every search of the next one long. */
static enum handover handover_after(const struct thread_channel *channel, enum call_kind kind, enum step_end step)
{
    if (kind == CALL_STARTS || step != STEP_DONE)
        return HANDOVER_NEVER;
    return list_is_empty(&channel->messages.posted_receives) ? HANDOVER_IF_DUE : HANDOVER_IF_LATE;
}

enum step_end channel_call(struct thread_channel *channel, enum call_kind kind, channel_step *take_step, void *call)
{
    bool waits = kind != CALL_TESTS;
    int64_t deadline = 0;
    for (unsigned turns = 0;; turns++) {
        struct seat *seat = channel_lock_enter(&channel->lock);
        if (!seat && !(channels_borrow(channel) && (seat = channel_lock_enter(&channel->lock))))
            return STEP_DECLINED;
        unsigned work = channel->lock.work;
        enum step_end step = take_step(channel, call);
        bool yields = step == STEP_IDLE && should_yield(channel, waits, turns, &step);
        if (kind == CALL_WAITS && channel->lock.work != work) {
            turns = 0;
            deadline = 0;
        }
        seat->calls += step == STEP_DONE;
        channel_lock_leave(&channel->lock, seat, handover_after(channel, kind, step));

        if (step == STEP_NEGLECTS) {
            lock_acquire();
            progress_poll();
            lock_release();
            return STEP_DECLINED;
        }
        if (yields && !waits)
            sched_yield();
        if (step != STEP_IDLE || !waits)
            return step;
        if (!yields)
            cpu_relax();
        else if (!yield_until(&deadline))
            return STEP_DECLINED;
    }
}

static inline ALWAYS_INLINE void deliver(const struct datatype *type, void *base, const void *payload, size_t length)
{
    if (likely(length <= COPY_SMALL_LIMIT && type->direct))
        copy_small(displace(base, type->true_lb), payload, length);
    else if (length)
        datatype_unpack(type, base, 0, payload, length);
}

static inline ALWAYS_INLINE void complete(struct thread_channel *channel, struct request *request,
                                          const struct envelope *envelope, const void *payload, size_t length)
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

static inline ALWAYS_INLINE enum step_end take_frame(struct thread_channel *channel, struct channel_message *receive)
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

    struct request *request = matching_find_receive(&channel->messages, &header->envelope);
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

enum step_end channel_take_frame(struct thread_channel *channel, struct channel_message *receive)
{
    return take_frame(channel, receive);
}

enum step_end channel_await_receive(struct thread_channel *channel, const struct request *request)
{
    enum step_end step = STEP_DONE;
    for (int i = 0; step == STEP_DONE && request->phase == REQUEST_ACTIVE; i++)
        step = i < FRAMES_PER_QUEUE ? take_frame(channel, NULL) : STEP_IDLE;
    return step;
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
    struct peer *peer = channel_peer(channel, peer_number);
    if (!peer || send->bytes > LONGEST_CHANNEL_FRAME)
        return STEP_DECLINED;
    if (unlikely(peer->eager_credit <= 0)) {
        /* A thread that only sends takes no frames, and so would never look. */
        enum step_end step = channels_are_neglected(channel, BUSY_NEGLECT) ? STEP_NEGLECTS : take_frames(channel);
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

enum step_end channel_start_matched(struct thread_channel *channel, struct request *request,
                                    struct unexpected *unexpected)
{
    if (!may_take(unexpected, request->transfer.capacity))
        return STEP_DECLINED;
    request_activate_in(&channel->messages, request);
    complete(channel, request, &unexpected->envelope, unexpected->data, unexpected->arrived);
    unexpected_drop_in_channel(unexpected);
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}
