/* Opening, joining, lending and polling channels. */
#include "message/core/channels.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "job/job.h"
#include "message/core/receiver.h"

#include <errno.h>

enum {
    STOCK = 64, /* requests at a time */
    /* A loan costs about as much as a few messages. A thread that ends its own sooner, as one does that alternates
     * between messages and collectives, is better off under the library's lock. */
    LEAST_WORK_PER_LOAN = 8,
    REFUSALS = 64,
    /* For how long the poller leaves a busy channel to its threads, or waits for a claimed slot to be filled. */
    NAP = MILLISECOND,
    VISIT_PERIOD = 100 * MILLISECOND /* often enough for the report of a rank that only tests */
};

struct channels channels;

/* Runs the statement that follows for each channel in the set. */
#define FOR_EACH_IN(channel, set)                                                    \
    for (struct thread_channel * (channel) = first_in(set, channels.all); (channel); \
         (channel) = first_in(set, (channel) + 1))

static struct thread_channel *first_in(channel_set set, struct thread_channel *from)
{
    set >>= from - channels.all;
    return set ? from + __builtin_ctz(set) : NULL;
}

static channel_set only(const struct thread_channel *channel)
{
    return 1U << (channel - channels.all);
}

static void open_channels(void)
{
    if (transports.has_channels)
        return;
    struct message_channel *opened[CHANNELS];
    for (int number = 0; number < CHANNELS; number++)
        opened[number] = &channels.all[number].messages;
    matching_spread(opened);
    transports.has_channels = true;
    channels.are_open = true;
    peers_set_direct();
}

/* Null if the channel's queues cannot be mapped. */
static struct peer *peer_in(struct thread_channel *channel, int number)
{
    struct message_channel *messages = &channel->messages;
    if (!channel->queues) {
        /* Pairs with channels_add_workload. */
        __atomic_store_n(&channel->queues, channel_queues_open((int)(channel - channels.all)), __ATOMIC_RELEASE);
        if (!channel->queues)
            return NULL;
        messages->peer_count = job.size;
        if (!messages->peers) /* with a line to spare; they outlast a checkpoint, though their links do not */
            messages->peers = allocate_zeroed((size_t)job.size + CACHE_LINE / sizeof(void *), sizeof(struct peer *));
        channels.with_queues |= only(channel);
        /* Whoever sleeps has not asked this queue to wake it. */
        progress_interrupt();
        service_resume();
    }
    struct peer *peer = messages->peers[number] ? messages->peers[number] : peer_create(messages, number);
    if (!link_shared_queue(&peer->link))
        channel_queues_link(channel->queues, &peer->link, number);
    return peer;
}

struct peer *channels_route(uint64_t context, struct peer *peer)
{
    struct thread_channel *channel = &channels.all[context_channel(context)];
    int number = peer->link.peer;
    struct peer *own = number < channel->messages.peer_count ? channel->messages.peers[number] : NULL;
    if (own && own->was_joined)
        return own;
    /* A process without threads only answers in the channels that others have chosen. */
    if ((!own && !channels.have_threads) || transports_shm_member(number) < 0 || peer_has_backlog(peer) || peer->loss ||
        peer->has_paused_us || !(own = peer_in(channel, number)) || !peer->link.transport->reserve(&peer->link, 0))
        return peer;
    union header join = {.token = context_channel(context), .label = FRAME_JOIN};
    peer->link.transport->commit(&peer->link, &join.frame, 0);
    own->was_joined = true;
    return own;
}

void channels_on_join(struct peer *peer, uint64_t number)
{
    if (number >= CHANNELS || transports_shm_member(peer->link.peer) < 0)
        die_of_frame("a request to join a channel that does not exist");
    open_channels();
    struct peer *own = peer_in(&channels.all[number], peer->link.peer);
    if (!own)
        die("cannot map the shared memory through which the threads of rank %d send: %s", peer->link.peer,
            reason_of(errno));
    own->has_joined = true;
}

static bool publish_read_count(struct thread_channel *channel)
{
    atomic_store_explicit(&channel->read_count, channel_queues_read_count(channel->queues), memory_order_relaxed);
    return true;
}

static bool poll_channel(struct thread_channel *channel)
{
    const queued_frame *frame = channel_queues_peek(channel->queues);
    if (!frame)
        return channel_queues_mend(channel->queues) && publish_read_count(channel);
    const union header *header = (const union header *)queued_frame_header(frame);
    int sender = channel_queues_sender(channel->queues, frame);
    struct peer *peer = channel->messages.peers[sender];
    if (peer && (peer->has_joined || (frame_kind_of(header) > FRAME_RTS && !peer->loss)))
        receiver_on_peers_frame(peer, header, channel_queues_payload(channel->queues, frame),
                                queued_frame_length(frame));
    else if (!peer_get(sender)->loss)
        return false;
    channel_queues_consume(channel->queues, frame);
    return publish_read_count(channel);
}

channel_set channels_poll(void)
{
    channel_set moved = 0;
    FOR_EACH_IN(channel, channels.with_queues)
        moved |= poll_channel(channel) ? only(channel) : 0;
    return moved;
}

static bool request_ring(channel_set set)
{
    bool are_empty = true;
    FOR_EACH_IN(channel, set)
        are_empty &= channel_queues_request_ring(channel->queues);
    return are_empty;
}

bool channels_request_ring(void)
{
    return request_ring(channels.with_queues);
}

/* Each frame of a busy channel would wake the poller, which would take every channel from its thread. So the poller
 * leaves it to that thread, and looks soon whether the thread is still at work. */
bool channels_announce_sleep(channel_set awaited)
{
    channel_set busy = 0;
    FOR_EACH_IN(channel, channels.with_queues) {
        busy |= channel->read_count != channel->read_count_at_sleep ? only(channel) : 0;
        channel->read_count_at_sleep = channel->read_count;
    }
    channels.unarmed = busy & channels.asked & ~awaited;
    channels.asked = 0;
    channel_set armed = channels.with_queues & ~channels.unarmed;
    if (!request_ring(armed) || channels.unarmed)
        progress_has_reached(clock_nanoseconds() + NAP);
    FOR_EACH_IN(channel, armed)
        if (channel_queues_peek(channel->queues))
            return false;
    return true;
}

void channels_end_sleep(void)
{
    FOR_EACH_IN(channel, channels.with_queues & ~channels.unarmed)
        channel_queues_cancel_ring(channel->queues);
    channels.unarmed = 0;
}

/* What is counted for the process was counted in the channel meanwhile. */
static void recall(void)
{
    channel_locks_recall();
    unsigned work = 0;
    FOR_EACH_IN(channel, channels.lent) {
        struct message_channel *messages = &channel->messages;
        work += channel->lock.work - channel->work_before_loan;
        main_channel.activations += messages->activations;
        main_channel.completions += messages->completions;
        main_channel.held_bytes += messages->held_bytes;
        activity.shm_bytes_sent += channel->bytes_sent;
        messages->activations = messages->completions = channel->bytes_sent = messages->held_bytes = 0;
    }
    if (work < LEAST_WORK_PER_LOAN && !channels.refusals && channels.borrower == __builtin_thread_pointer())
        atomic_store_explicit(&channels.refusals, REFUSALS, memory_order_relaxed);
    channels.lent = 0;
    channels.recalls++;
}

/* A channel that a waiter awaits stays with the library's lock, whose release wakes that waiter. */
static bool lend(void *subject)
{
    struct thread_channel *channel = subject;
    if (!messaging.is_running || settings.check)
        return false;
    open_channels();
    if (!lock_is_first_thread())
        channels.have_threads = true;
    channels.asked |= only(channel);
    if (progress_awaited_channels() & only(channel) ||
        (main_channel.poller_sleeps && !(channels.unarmed & only(channel))) || !channel_lock_lend(&channel->lock))
        return false;
    if (!(channels.lent & only(channel)))
        channel->work_before_loan = channel->lock.work;
    channels.lent |= only(channel);
    channels.borrower = __builtin_thread_pointer();
    return true;
}

bool channels_borrow(struct thread_channel *channel)
{
    unsigned refusals = atomic_load_explicit(&channels.refusals, memory_order_relaxed);
    if (refusals) {
        atomic_store_explicit(&channels.refusals, refusals - 1, memory_order_relaxed);
        return false;
    }
    return (channels.are_open || !lock_is_first_thread()) && lock_lend(lend, channel, recall);
}

bool channels_are_neglected(struct thread_channel *channel, int64_t patience)
{
    int64_t now = clock_nanoseconds();
    if (now - channel->looked_at < patience)
        return false;
    channel->looked_at = now;
    bool are_neglected = progress_needs_library() || now - channel->visited_at >= VISIT_PERIOD;
    FOR_EACH_IN(other, channels.with_queues & ~only(channel)) {
        uint32_t next = atomic_load_explicit(&other->read_count, memory_order_relaxed);
        uint64_t waiting = channel_queues_hold(other->queues, next) ? (uint64_t)next + 1 : 0;
        are_neglected |= waiting && waiting == channel->seen_waiting[other - channels.all];
        channel->seen_waiting[other - channels.all] = waiting;
    }
    if (are_neglected)
        channel->visited_at = now;
    return are_neglected;
}

static void move_request(struct object **to, struct object **from)
{
    struct object *request = *from;
    *from = request->next_free;
    request->next_free = *to;
    *to = request;
}

void channels_stock_requests(struct thread_channel *channel)
{
    for (int i = 0; i < STOCK; i++) {
        if (!object_table.free[OBJECT_REQUEST])
            request_allocate();
        move_request(&channel->free_requests, &object_table.free[OBJECT_REQUEST]);
    }
}

void channels_return_requests(void)
{
    for (struct thread_channel *channel = channels.all; channel < channels.all + CHANNELS; channel++)
        for (int i = 0; i < STOCK && channel->free_requests; i++)
            move_request(&object_table.free[OBJECT_REQUEST], &channel->free_requests);
}

static UNSYNCHRONIZED uint64_t active_requests(const struct message_channel *account)
{
    return PEEK(account->activations) - PEEK(account->completions);
}

void channels_add_workload(struct workload *workload)
{
    uint64_t active = active_requests(&main_channel);
    for (struct thread_channel *channel = channels.all; channel < channels.all + CHANNELS; channel++) {
        const channel_queues *queues = __atomic_load_n(&channel->queues, __ATOMIC_ACQUIRE);
        active += active_requests(&channel->messages);
        workload->flushes += channel->read_count;
        workload->has_channel_input |= queues && channel_queues_hold(queues, channel->read_count);
    }
    workload->has_requests = active;
}

void channels_stop(void)
{
    FOR_EACH_IN(channel, channels.with_queues) {
        channel_queues_close(channel->queues);
        channel->queues = NULL;
        channel->read_count = channel->read_count_at_sleep = 0;
    }
    channels.with_queues = 0;
}
