/* The message layer across a checkpoint. What has not left waits at its peer, and goes on over whatever transport comes
 * next. Offers of addresses and keys are void afterwards, so their bytes are streamed. */
#include "message/messages.h"

#include "message/core/backoff.h"
#include "message/core/channels.h"
#include "message/core/matching.h"
#include "message/core/sender.h"
#include "transport/drain.h"

enum readiness messages_readiness(void)
{
    if (external_peers_exist())
        return checkpoint_put_off("is still connected to a process of another job");
    if (list_is_empty(&main_channel.lost_peers) && list_is_empty(&transports.failures))
        return READY;
    return checkpoint_refuse("has lost its connection to another rank");
}

static void visit_peers(void (*visit)(struct peer *peer))
{
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next)
        for (int number = 0; number < channel->peer_count; number++)
            if (channel->peers[number])
                visit(channel->peers[number]);
}

/* A channel's peer will be merged into the main one, which has room for one eager message in parts at a time. */
static bool channels_are_between_messages(void *unused UNUSED)
{
    bool are_between = true;
    LIST_FOR_EACH(link, &main_channel.busy_peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, busy);
        are_between &= peer->channel == &main_channel || sender_finish_eager(peer);
    }
    return are_between || checkpoint_is_called_off();
}

static bool is_still(void *unused UNUSED)
{
    return transports_are_still() || checkpoint_is_called_off();
}

static bool is_empty(void *unused UNUSED)
{
    return (transports_are_empty() && !progress_workload().has_channel_input) || checkpoint_is_called_off();
}

/* The fast path asks for nothing else. */
static void withdraw_credit(struct peer *peer)
{
    peer->eager_credit = 0;
}

bool messages_quiesce(void)
{
    progress_serve_until(channels_are_between_messages, NULL);
    transports_hold();
    visit_peers(withdraw_credit);
    progress_serve_until(is_still, NULL);
    if (checkpoint_barrier(true, progress_serve)) {
        transports_hang_up();
        progress_serve_until(is_empty, NULL);
        if (checkpoint_barrier(messages_readiness() == READY, progress_serve))
            return true;
    }
    messages_release();
    return false;
}

static void move_to_main_channel(struct request *request, void *unused UNUSED)
{
    struct transfer *transfer = &request->transfer;
    if (transfer->stage == SEND_AWAITING_CTS)
        sender_deregister(transfer);
    if (transfer->stage != TRANSFER_IDLE && transfer->stage != RECEIVE_POSTED)
        transfer->peer = peer_get(transfer->peer->link.peer);
}

void messages_suspend(void)
{
    if (transports.fabric) /* No endpoint closes while a peer still polls. */
        checkpoint_barrier(true, NULL);
    requests_visit_active(move_to_main_channel, NULL);
    visit_peers(peer_restart);
    channels_stop();
    transports_suspend();
}

/* The first barrier keeps frames from a rank that still votes, whose answers might take TCP and then be overtaken. */
void messages_resume(void)
{
    const struct fabric_opening *opening = transports_resume();
    backoff_start();
    if (opening)
        vote_on_fabric(opening);
    checkpoint_barrier(true, progress_serve);
    visit_peers(unexpected_renew_pause);
    checkpoint_barrier(true, progress_serve);
    while (progress_serve()) /* The pauses must be read before any backlog leaves. */
        continue;
    transports.is_suspended = false;
}

void messages_release(void)
{
    main_channel.next_deadline = 0; /* A sleeper must not report the wake-ups that it had counted before. */
    transports_release();
}
