/* Disconnecting from external peers, and forgetting them. A peer is freed only from a timer or a call of the program's,
 * never under a frame's handler. */
#include "message/core/external_peers.h"

#include "base/clock.h"
#include "message/core/matching.h"
#include "transport/deaths.h"

enum {
    GOODBYE_TIMEOUT_SECONDS = 5, /* a peer that is stopped or cut off must not hold up MPI_Finalize for ever */
    MEETING_TIMEOUT_SECONDS = 10 /* for a connect or an accept to reach this member of its group */
};

static bool is_owed_goodbye(const struct peer *peer)
{
    return peer && peer->expects_goodbye && !peer->loss && !link_is_connected(&peer->link);
}

static bool must_stay(const struct peer *peer)
{
    return peer_is_sending(peer) || is_owed_goodbye(peer) ||
           (!peer->was_met && clock_nanoseconds() < peer->remembered_until);
}

/* One that has connected but was never referenced is left alone: this process may not have heard of its group yet. */
static void disconnect_from(struct peer *peer)
{
    struct link *link = &peer->link;
    int number = link->peer;
    if (!peer_is_referenced(number) && is_owed_goodbye(peer)) {
        link_connect(link); /* only to say goodbye */
    } else if (peer_is_referenced(number) ||
               (link_is_connected(link) ? !peer->was_referenced : peer->unexpected_count > 0)) {
        list_leave(&peer->disconnecting);
    } else if (must_stay(peer)) {
        return;
    } else if (!link_is_connected(link)) {
        link_cancel_connect(link);
        peer_close(peer);
        external_peer_forget(number);
    } else if (link->transport->hang_up) {
        link->transport->hang_up(link);
    }
}

/* A peer that is stopped may take for ever, and its answer brings another review. */
static void on_review(struct timer *timer)
{
    LIST_FOR_EACH(link, &main_channel.disconnecting)
        disconnect_from(CONTAINER_OF(link, struct peer, disconnecting));
    LIST_FOR_EACH(link, &main_channel.disconnecting)
        if (must_stay(CONTAINER_OF(link, struct peer, disconnecting)) && !timer_is_set(timer))
            timer_set(timer, 100 * MILLISECOND);
}

void external_peer_review(struct peer *peer)
{
    if (peer_is_referenced(peer->link.peer))
        return;
    if (list_is_empty(&peer->disconnecting))
        list_append(&main_channel.disconnecting, &peer->disconnecting);
    if (!timer_is_set(&main_channel.review))
        timer_set(&main_channel.review, 10 * MILLISECOND);
}

static void connect_if_awaited(struct request *request, void *peer)
{
    const struct transfer *transfer = &request->transfer;
    if ((transfer->stage == SEND_AWAITING_CTS || transfer->stage == RECEIVE_AWAITING_DATA) && transfer->peer == peer)
        link_connect(&transfer->peer->link);
}

/* Only another connection shows whether it has ended, and so will never answer. */
void external_peer_note_leave(struct peer *peer)
{
    peer->has_left = true;
    peer->expects_goodbye = false;
    peer->remembered_until = clock_nanoseconds() + MEETING_TIMEOUT_SECONDS * SECOND;
    matching_forget_sweeps();
    requests_visit_active(connect_if_awaited, peer);
    external_peer_review(peer);
}

static void on_unreferenced(int number)
{
    struct peer *peer = peer_get(number);
    peer->was_referenced = peer->was_met = true;
    external_peer_review(peer);
}

void external_peers_start(void)
{
    main_channel.review.ring = on_review;
    external_peers_on_unreferenced(on_unreferenced);
}

int external_peer_add(const struct card *card)
{
    int number = peer_with_identity(card->identity);
    if (number < 0 || !peer_is_external(number))
        return number;
    if (!external_peer_bind(number, card->public_key))
        return -1;
    transports_own_card();
    peers_admit(number);
    external_peer_store_card(number, card, card_bytes(card));
    peer_retain(number);
    /* Without a connection, it may have finalized since it gave its card. */
    struct peer *peer = peer_get(number);
    if (link_is_connected(&peer->link))
        peer->has_left = false;
    peer->expects_goodbye = true;
    deaths_look_up(number);
    return number;
}

struct disconnection {
    const int *peers;
    int count;
};

static bool is_disconnecting(int number)
{
    return main_channel.peers[number] && !list_is_empty(&main_channel.peers[number]->disconnecting);
}

static bool all_have_disconnected(void *subject)
{
    const struct disconnection *disconnection = subject;
    bool all = true;
    for (const int *number = disconnection->peers; number < disconnection->peers + disconnection->count; number++) {
        if (is_disconnecting(*number))
            disconnect_from(peer_get(*number));
        all &= !is_disconnecting(*number);
    }
    return all;
}

void external_peers_await_disconnect(const int *peers, int count)
{
    for (const int *number = peers; number < peers + count; number++)
        if (is_disconnecting(*number)) /* It has disconnected too. */
            peer_get(*number)->expects_goodbye = false;
    progress_wait(all_have_disconnected, &(struct disconnection){peers, count});
}

struct goodbyes {
    struct deadline deadline;
    int next;
};

static bool all_are_connected(void *subject)
{
    struct goodbyes *goodbyes = subject;
    while (goodbyes->next < main_channel.peer_count && !is_owed_goodbye(main_channel.peers[goodbyes->next]))
        goodbyes->next++;
    return goodbyes->next == main_channel.peer_count || goodbyes->deadline.has_passed;
}

void external_peers_connect_all(void)
{
    struct goodbyes goodbyes = {.next = job.size};
    if (all_are_connected(&goodbyes))
        return;
    for (int number = goodbyes.next; number < main_channel.peer_count; number++)
        if (is_owed_goodbye(main_channel.peers[number]))
            link_connect(&peer_get(number)->link);
    deadline_set(&goodbyes.deadline, GOODBYE_TIMEOUT_SECONDS);
    progress_wait(all_are_connected, &goodbyes);
    timer_cancel(&goodbyes.deadline.timer);
}
