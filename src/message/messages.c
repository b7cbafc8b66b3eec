/* Starting and stopping the message layer, and joining it to the transports. */
#include "message/messages.h"

#include "base/settings.h"
#include "job/ps_record.h"
#include "message/core/backoff.h"
#include "message/core/channels.h"
#include "message/core/external_peers.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/core/origin.h"
#include "message/core/receiver.h"
#include "message/core/sender.h"
#include "message/inspect/inspect.h"
#include "message/p2p/buffered.h"

static struct link *link_of(int peer)
{
    peers_admit(peer);
    peer_get(peer)->has_left = false;
    return &peer_get(peer)->link;
}

static struct link *first_link_from(int peer)
{
    for (; peer < main_channel.peer_count; peer++)
        if (main_channel.peers[peer])
            return &main_channel.peers[peer]->link;
    return NULL;
}

/* The peer may connect again, and it is then for the peer to end that connection. */
static void on_closed(int number)
{
    struct peer *peer = peer_get(number);
    peer->was_referenced = false;
    peer->unanswered_ack_requests = 0;
    /* A pause ends with its connection, since nobody dials only to lift it. One beside the fabric carries no pause. */
    if (!peer->link.route || peer->link.has_departed) {
        peer->has_paused_us = false;
        if (list_is_empty(&peer->controls))
            list_leave(&peer->paused);
    }
    if (peer_is_external(number))
        external_peer_note_leave(peer);
    loss_announce();
}

static struct transport_client client;

/* A message that came after a receive has failed would go to the wrong one. Until then, frames need no test. */
static void on_lost(int number, const char *why)
{
    loss_record(number, why);
    if (settings.fault_tolerance)
        client.receive = receiver_on_frame_unless_lost;
}

static bool watch_queues(void)
{
    return sender_watch_room() && channels_request_ring();
}

void messages_start(void)
{
    if (messaging.is_running)
        return;
    client = (struct transport_client){.receive = receiver_on_frame,
                                       .landing = receiver_landing,
                                       .link_of = link_of,
                                       .first_link_from = first_link_from,
                                       .lose = on_lost,
                                       .closed = on_closed,
                                       .workload = progress_workload,
                                       .work = progress_in_service,
                                       .watch_room = watch_queues};
    peers_start();
    if (CHECKS_FULLY)
        origins_start();
    const struct fabric_opening *opening = transports_start(&client);
    backoff_start();
    external_peers_start();
    wait_report_start();
    messaging.is_running = true;
    if (opening)
        vote_on_fabric(opening);
}

void messages_stop(void)
{
    if (!messaging.is_running)
        return;
    ps_record_withdraw();
    external_peers_on_unreferenced(NULL);
    transports_stop();
    send_buffer_discard(&messaging.send_buffer);
    unexpected_stop();
    matching_stop();
    if (CHECKS_FULLY)
        origins_stop();
    peers_stop();
    channels_stop();
    messaging.is_running = false;
}

static bool is_drained(void *unused UNUSED)
{
    return main_channel.abandoned == 0 && messaging.buffered_messages == 0 && transports_are_flushed();
}

void messages_drain(void)
{
    progress_wait(is_drained, NULL);
}

void messages_take_leave(void)
{
    messages_drain();
    external_peers_connect_all();
    for (int number = 0; number < main_channel.peer_count; number++)
        if (main_channel.peers[number] && !peer_is_sending(main_channel.peers[number]))
            link_take_leave(&main_channel.peers[number]->link);
    messages_drain();
    transports_end_overlap();
    wait_report_awake(); /* for the final counts */
}

void messages_end_gpu_copies(void)
{
    if (gpu_is_possible())
        pipelines_stop();
}
