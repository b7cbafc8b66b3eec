/* Failing what waits on a lost peer. */
#include "message/core/loss.h"

#include "base/activity.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"
#include "message/core/external_peers.h"
#include "message/core/matching.h"
#include "message/core/sender.h"
#include "object/error.h"

int loss_class(void)
{
    return settings.fault_tolerance ? MPIX_ERR_PROC_FAILED : MPI_ERR_PROC_ABORTED;
}

void loss_fail(struct request *request, const char *why)
{
    request_fail(request, loss_class(), "%s", why);
    pipeline_drop_piece(&request->transfer);
    request_end_transfer(request);
}

static void fail_if_with(struct request *request, void *peer)
{
    struct transfer *transfer = &request->transfer;
    if (transfer->stage == TRANSFER_IDLE || transfer->stage == RECEIVE_POSTED || transfer->peer != peer)
        return;
    if (transfer->stage == SEND_AWAITING_CTS)
        sender_deregister(transfer);
    else if (transfer->stage != RECEIVE_AWAITING_DATA)
        list_remove(&transfer->link);
    loss_fail(request, transfer->peer->loss);
}

static char *describe(const struct peer *peer, const char *why)
{
    int number = peer->link.peer;
    if (!peer_is_external(number))
        return format_text("rank %d of MPI_COMM_WORLD %s", number, why);
    size_t length;
    const void *bytes = external_peer_card(number, &length);
    struct card card;
    if (!peer->has_left && settings.fault_tolerance)
        return format_text("rank %d of another job %s", (int)identity_of(number).rank, why);
    if (!peer->has_left || !card_read(&card, bytes, length))
        return format_text("the other process %s", why);
    return format_text("rank %d of the other job, on %s, has finalized MPI and ended, so it will send and receive "
                       "nothing more; give each send its receive before MPI_Finalize, or cancel it",
                       (int)card.identity.rank, card.host);
}

void loss_listen(struct loss_listener *listener)
{
    struct loss_listener **end = &messaging.loss_listeners;
    while (*end && *end != listener)
        end = &(*end)->next;
    *end = listener;
}

void loss_announce(void)
{
    for (struct loss_listener *listener = messaging.loss_listeners; listener; listener = listener->next)
        listener->on_news();
    messaging.failures++;
    progress_interrupt();
}

static void end_transfers_with(struct peer *peer)
{
    if (USES_GPU(peer->pipeline))
        pipeline_settle(peer);
    peer_flush_controls(peer);
    requests_visit_active(fail_if_with, peer);
    if (peer->filling_receive)
        loss_fail(peer->filling_receive, peer->loss);
    peer->filling_receive = NULL;
    peer->filling_unexpected = NULL;
}

static struct peer *peer_in(const struct message_channel *channel, int number)
{
    return number < channel->peer_count ? channel->peers[number] : NULL;
}

void loss_record(int number, const char *why)
{
    struct peer *peer = peer_get(number);
    if (peer->loss)
        return;
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        struct peer *own = peer_in(channel, number);
        if (own) {
            own->loss = describe(peer, why);
            own->eager_credit = 0;
            own->has_joined = own->was_joined = false;
        }
    }
    list_append(&main_channel.lost_peers, &peer->lost);
    comms_visit(loss_mark, NULL);
    matching_forget_sweeps();
    activity_announce(PEER_LOST, number);
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next)
        if (peer_in(channel, number))
            end_transfers_with(peer_in(channel, number));
    if (settings.fault_tolerance)
        loss_sweep();
    external_peer_review(peer);
    loss_announce();
}

bool loss_has_failed(int number)
{
    const struct peer *peer = peer_in(&main_channel, number);
    return peer && peer->loss && !peer->has_left;
}

static bool is_in(struct group *group, const struct peer *peer)
{
    return group_rank_of(group, peer->link.peer) != MPI_UNDEFINED;
}

const struct peer *loss_next_failed(struct comm *comm, const struct peer *previous)
{
    const struct list *all = &main_channel.lost_peers;
    for (struct list *link = previous ? previous->lost.next : all->next; link != all; link = link->next) {
        const struct peer *peer = CONTAINER_OF(link, struct peer, lost);
        if (!peer->has_left && (is_in(comm->group, peer) || (comm_is_inter(comm) && is_in(comm->peers, peer))))
            return peer;
    }
    return NULL;
}

bool loss_is_acknowledged(struct comm *comm, int number)
{
    const struct peer *peer = NULL;
    for (int i = 0; i < comm->acknowledged && (peer = loss_next_failed(comm, peer)); i++)
        if (peer->link.peer == number)
            return true;
    return false;
}

const char *loss_of_member(struct comm *comm)
{
    while (settings.fault_tolerance && comm->owner && comm->fails_with_owner)
        comm = comm->owner;
    const struct peer *peer = loss_next_failed(comm, NULL);
    return peer ? peer->loss : NULL;
}

void loss_mark(struct comm *comm, void *unused UNUSED)
{
    if (settings.fault_tolerance && comm_is_whole(comm) && loss_of_member(comm))
        comm_mark_damaged(comm);
}

int loss_of_collective(struct comm *comm, const char **why)
{
    *why = comm->is_revoked ? REVOKED : loss_of_member(comm);
    return comm->is_revoked ? MPIX_ERR_REVOKED : *why ? loss_class() : MPI_SUCCESS;
}

int loss_refuse(struct comm *comm)
{
    const char *why;
    int error = loss_of_collective(comm, &why);
    return error ? fail(error, "%s", why) : MPI_SUCCESS;
}

static const char *unacknowledged_loss(struct comm *comm)
{
    int index = 0;
    for (const struct peer *peer = NULL; (peer = loss_next_failed(comm, peer));)
        if (index++ >= comm->acknowledged && is_in(comm->peers, peer))
            return peer->loss;
    return NULL;
}

/* Only a connection tells of an external peer's death. */
static const char *loss_of_peer(int number)
{
    struct peer *peer = peer_is_external(number) ? peer_get(number) : main_channel.peers[number];
    if (peer_is_external(number))
        link_connect(&peer->link);
    return peer ? peer->loss : NULL;
}

static void watch_group(const struct group *group)
{
    for (int rank = 0; group->has_external_peers && rank < group->size; rank++)
        loss_of_peer(group_peer(group, rank));
}

void loss_watch_members(struct comm *comm)
{
    if (!settings.fault_tolerance)
        return;
    watch_group(comm->group);
    if (comm_is_inter(comm))
        watch_group(comm->peers);
}

const char *loss_by_failure(struct comm *comm, int source)
{
    if (source == ANY)
        return unacknowledged_loss(comm);
    int number = group_peer(comm->peers, source);
    const char *why = loss_of_peer(number);
    return why && !peer_get(number)->has_left ? why : NULL;
}

/* Another thread may yet send to this process itself. */
static const char *loss_of_all(const struct group *group)
{
    const char *why = NULL;
    for (int rank = 0; rank < group->size; rank++) {
        int number = group_peer(group, rank);
        const struct peer *peer = main_channel.peers[number];
        if (number != job.rank && !(peer && (peer->has_left || peer->loss) && (why = loss_of_peer(number))))
            return NULL;
    }
    bool may_send_to_self = why && group->rank != MPI_UNDEFINED &&
                            process_status(0, "Threads:") > 1 + transports_thread_count() + process_workers.threads;
    return may_send_to_self ? NULL : why;
}

const char *loss_of_source(struct comm *comm, int source)
{
    if (source != ANY)
        return loss_of_peer(group_peer(comm->peers, source));
    const char *why = unacknowledged_loss(comm);
    return why ? why : loss_of_all(comm->peers);
}

static void fail_receive(struct request *request, const char *why)
{
    matching_withdraw(&request->transfer);
    loss_fail(request, why);
}

void loss_review_receive(struct request *request, bool may_stall)
{
    int source = request->transfer.envelope.source;
    if (request->transfer.stage != RECEIVE_POSTED || (source == ANY && may_stall))
        return;
    const char *why = loss_by_failure(request->comm, source);
    if (why)
        fail_receive(request, why);
}

static bool can_stall(const struct request *request)
{
    return settings.fault_tolerance && request->object.handles && request->transfer.stage == RECEIVE_POSTED &&
           request->transfer.envelope.source == ANY;
}

const char *loss_of_stalled(const struct request *request)
{
    while (request && request->phase == REQUEST_ACTIVE && request->methods && request->methods->awaited_part)
        request = request->methods->awaited_part(request);
    return request && can_stall(request) && !comm_is_whole(request->comm) ? unacknowledged_loss(request->comm) : NULL;
}

/* The program may still cancel a receive that it holds, so the end of a peer that has finalized does not fail that. */
static const char *loss_of_posted(const struct request *request)
{
    const struct transfer *transfer = &request->transfer;
    if (!request->comm)
        return transfer->awaited >= 0 ? loss_of_peer(transfer->awaited) : NULL;
    if (can_stall(request))
        return NULL;
    bool is_part = request->on_complete && transfer->envelope.source != ANY;
    return (is_part ? loss_of_source : loss_by_failure)(request->comm, transfer->envelope.source);
}

/* The oldest posted receive that has not been swept. A few are cheaper to look at again than to number. */
static struct list *take_unswept(struct message_channel *channel)
{
    enum { FEW = 6 };
    struct list *link = &channel->posted_receives;
    int count = 0;
    for (; link->previous != &channel->posted_receives; link = link->previous, count++) {
        uint64_t sequence = CONTAINER_OF(link->previous, struct transfer, link)->sequence;
        if (sequence && sequence <= channel->swept_sequence)
            break;
    }
    if (count > FEW) {
        matching_index_receives(channel);
        channel->swept_sequence = channel->last_sequence;
    }
    return link;
}

static bool sweep(struct message_channel *channel)
{
    bool found = false;
    for (struct list *link = take_unswept(channel), *next; link != &channel->posted_receives; link = next) {
        next = link->next;
        struct request *request = CONTAINER_OF(link, struct request, transfer.link);
        const char *why = loss_of_posted(request);
        if (why)
            fail_receive(request, why);
        found |= why != NULL;
    }
    return found;
}

bool loss_sweep(void)
{
    bool found = false;
    if (likely(!loss_is_possible()))
        return false;
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next)
        found |= sweep(channel);
    return found;
}

bool loss_is_hopeless(void *subject)
{
    const struct request *request = subject;
    return request->comm && request->transfer.stage == RECEIVE_POSTED && !loss_of_stalled(request) &&
           loss_of_source(request->comm, request->transfer.envelope.source);
}

bool loss_end_wait(const struct condition *condition, void *subject)
{
    bool is_hopeless = loss_is_possible() && condition->is_hopeless && condition->is_hopeless(subject);
    struct request *request = is_hopeless ? condition->awaited(subject) : NULL;
    const char *why = request ? loss_of_source(request->comm, request->transfer.envelope.source) : NULL;
    if (why)
        fail_receive(request, why);
    return why;
}
