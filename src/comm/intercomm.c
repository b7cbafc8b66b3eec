/* Making inter-communicators: the two leaders exchange their lists of members, and each broadcasts to its group. */
#include "comm/intercomm.h"

#include "base/memory.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "comm/from_group.h"
#include "comm/group_wire.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/core/sender.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "object/error_code.h"
#include "transport/core/external_keys.h"
#include "transport/transport.h"

#include <string.h>

/* The cards of over half a million processes. */
enum { ROSTER_BYTES_MAX = 256 << 20 };

/* The context and the peer for messages to the other group's leader. */
struct leader_channel {
    uint64_t context;
    int peer;
    /* The other leader may never come once `inter` is not whole, or another is revoked. Each may be null. */
    struct comm *inter, *bridge, *local;
};

/* The context names both leaders, so the envelope needs no source. */
static struct leader_channel channel_to(int peer, uint64_t seed, int tag)
{
    struct identity own = identity_of(job.rank), other = identity_of(peer);
    if (!peer_is_external(peer)) /* A checkpoint may come between the leaders' calls. */
        own.job = other.job = job.first_id;
    uint64_t pair = context_absorb(seed, &own, sizeof own) + context_absorb(seed, &other, sizeof other);
    return (struct leader_channel){.context = context_for_setup(SETUP_LEADERS, pair, tag), .peer = peer};
}

struct leader_wait {
    const struct leader_channel *channel;
    struct request *request;
};

static struct comm *obstacle(const struct leader_channel *channel)
{
    if (channel->inter && !comm_is_whole(channel->inter))
        return channel->inter;
    if (channel->bridge && channel->bridge->is_revoked)
        return channel->bridge;
    return channel->local && channel->local->is_revoked ? channel->local : NULL;
}

static struct request *awaited(void *wait)
{
    return ((struct leader_wait *)wait)->request;
}

static bool is_settled(void *wait)
{
    return awaited(wait)->phase != REQUEST_ACTIVE || obstacle(((struct leader_wait *)wait)->channel);
}

/* `request` may be null. */
static int finish(const struct leader_channel *channel, struct request *request)
{
    static const struct condition settled = {.holds = is_settled, .awaited = awaited, .awaits_no_send = true};
    if (!request)
        return MPI_SUCCESS;
    progress_wait_for(&settled, &(struct leader_wait){channel, request});
    if (request->phase == REQUEST_ACTIVE)
        internal_cancel(request);
    request_wait(request);
    bool was_cancelled = request->cancelled;
    int error = request_finish(request, NULL);
    return was_cancelled ? loss_refuse(obstacle(channel)) : error;
}

static struct internal_message message_of(const struct leader_channel *channel, void *data, size_t bytes)
{
    return (struct internal_message){
        .context = channel->context, .base = data, .count = (int64_t)bytes, .type = datatype_byte};
}

static int swap(struct leader_channel channel, void *outgoing, size_t outgoing_bytes, void *incoming,
                size_t incoming_bytes)
{
    struct internal_message message = message_of(&channel, incoming, incoming_bytes);
    struct request *receive = internal_receive(&message, channel.peer, NULL);
    message = message_of(&channel, outgoing, outgoing_bytes);
    int send_error = finish(&channel, internal_send(&message, channel.peer));
    int receive_error = finish(&channel, receive);
    return receive_error ? receive_error : send_error;
}

/* A swap that starts with a synchronous send, so that it happens for both leaders or for neither: a later call has the
 * same context, and must find nothing of one that was given up. Once they have met, only the bridge can part them. */
static int meet(struct leader_channel *channel, void *outgoing, void *incoming, size_t bytes)
{
    struct internal_message in = message_of(channel, incoming, bytes), out = message_of(channel, outgoing, bytes);
    bool calls = identity_precedes(identity_of(job.rank), identity_of(channel->peer));
    struct request *first = calls ? request_create(NULL, NULL) : internal_receive(&in, channel->peer, NULL);
    if (calls) {
        sender_prepare(first, peer_get(channel->peer), (struct envelope){.context = channel->context}, outgoing,
                       datatype_byte, (int64_t)bytes, SEND_SYNCHRONOUSLY | SEND_ATTENDED);
        sender_start(first);
    }
    int error = finish(channel, first);
    channel->local = NULL;
    if (error)
        return error;
    return finish(channel, calls ? internal_receive(&in, channel->peer, NULL) : internal_send(&out, channel->peer));
}

int roster_gather(struct comm *local, int leader, struct roster *own)
{
    if (local->rank == leader)
        *own = (struct roster){context_draw(), allocate((size_t)local->size, sizeof(struct card)),
                               (size_t)local->size * sizeof(struct card), false};
    struct card card = external_card(transports_own_card());
    return collective_gather(&card, sizeof(struct card), datatype_byte, own->members, sizeof(struct card),
                             datatype_byte, leader, local, FORM_INTERNAL, NULL);
}

/* Precedes a list of members or, from a leader to its own group, the explanation of an error. */
struct roster_header {
    uint64_t context, bytes;
    int32_t error;
    uint32_t are_ranks;
};

/* A leader whose group has had `own_error` must say so. */
static int swap_rosters(struct leader_channel channel, int own_error, const struct roster *own, struct roster *other)
{
    struct roster_header outgoing = {own->context, own->bytes, error_to_wire(own_error), 0}, incoming;
    int error = swap(channel, &outgoing, sizeof outgoing, &incoming, sizeof incoming);
    if (error || own_error)
        return error ? error : own_error;
    if (incoming.error)
        return fail(error_from_wire(incoming.error),
                    "the call has failed in the other group, whose ranks can tell why");
    if (incoming.bytes > ROSTER_BYTES_MAX || own->bytes > ROSTER_BYTES_MAX)
        return fail(MPI_ERR_GROUP, "the list of a group's members is longer than the limit of %d MiB",
                    ROSTER_BYTES_MAX >> 20);
    *other =
        (struct roster){incoming.context, allocate((size_t)incoming.bytes, 1), (size_t)incoming.bytes, own->are_ranks};
    return swap(channel, own->members, own->bytes, other->members, other->bytes);
}

static int check_disjoint(struct group *local, const struct group *remote)
{
    for (int rank = 0; rank < remote->size; rank++) {
        int local_rank = group_rank_of(local, group_peer(remote, rank));
        if (local_rank != MPI_UNDEFINED)
            return fail(MPI_ERR_COMM, "the groups overlap: local rank %d is also remote rank %d", local_rank, rank);
    }
    return MPI_SUCCESS;
}

static int assemble(struct comm *local, struct roster_header header, const void *members, struct comm **created)
{
    struct group *remote;
    int error = (header.are_ranks ? group_read : group_read_cards)(members, (size_t)header.bytes, &remote);
    if (error)
        return error;
    error = check_disjoint(local->group, remote);
    if (error) {
        object_release(&remote->object);
        return error;
    }
    return comm_create(header.context, object_retain(&local->group->object), group_in_session(remote, local->session),
                       local->object.errhandler, created);
}

int intercomm_conclude(struct comm *local, int leader, int error, const struct roster *own, struct roster *other,
                       struct comm **created)
{
    bool leads = local->rank == leader;
    if (leads && error) {
        free(other->members);
        *other = (struct roster){.bytes = strlen(error_explanation()) + 1};
        other->members = duplicate_text(error_explanation());
    }
    struct roster_header header = {own->context ^ other->context, other->bytes, error_to_wire(error), other->are_ranks};
    error = collective_bcast_bytes(&header, sizeof header, leader, local);
    if (error)
        return error;
    if (!leads)
        other->members = allocate((size_t)header.bytes, 1);
    error = collective_bcast_bytes(other->members, (size_t)header.bytes, leader, local);
    if (error)
        return error;
    if (header.error && leads)
        return fail(error_from_wire(header.error), "%s", (char *)other->members);
    if (header.error)
        return fail(error_from_wire(header.error), "at rank %d, which leads: %s", leader, (char *)other->members);
    return assemble(local, header, other->members, created);
}

/* A launcher provides the cards of its own job only, so groups that involve other jobs must exchange theirs. */
static int compare_jobs(struct leader_channel *channel, const struct group *group, bool *need_cards)
{
    struct {
        struct job_id job;
        uint64_t has_external_peers;
    } own = {job.first_id, group->has_external_peers}, other = own;
    int error = meet(channel, &own, &other, sizeof own);
    *need_cards = !error && (own.has_external_peers || other.has_external_peers || !job_id_equals(own.job, other.job));
    return error;
}

/* Only the leader has a `channel`, or else an `error` that has kept it from finding one. */
static int join_groups(struct comm *local, int leader, struct leader_channel channel, int error, struct comm **created)
{
    bool leads = local->rank == leader, need_cards = false;
    channel.local = local;
    if (leads && !error)
        error = compare_jobs(&channel, local->group, &need_cards);
    bool has_met = leads && !error;
    int group_error = collective_bcast_bytes(&need_cards, sizeof need_cards, leader, local);
    struct roster own = {0}, other = {0};
    if (group_error)
        return has_met ? swap_rosters(channel, group_error, &own, &other) : group_error;
    if (need_cards) {
        error = roster_gather(local, leader, &own);
    } else if (leads) {
        own = (struct roster){.context = context_draw(), .are_ranks = true};
        own.members = group_write(local->group, &own.bytes);
    }
    if (has_met)
        error = swap_rosters(channel, error, &own, &other);
    error = intercomm_conclude(local, leader, error, &own, &other, created);
    free(own.members);
    free(other.members);
    return error;
}

static int check_leader(const char *name, int leader, const struct group *group)
{
    if (leader >= 0 && leader < group->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s is %d, but its group has ranks 0 to %d", name, leader, group->size - 1);
}

static int find_channel(struct group *local, const struct group *among, int remote_leader, uint64_t seed, int tag,
                        struct leader_channel *channel)
{
    int error = check_leader("remote_leader", remote_leader, among);
    if (error)
        return error;
    int peer = group_peer(among, remote_leader);
    if (group_rank_of(local, peer) != MPI_UNDEFINED)
        return fail(MPI_ERR_RANK, "remote_leader is %d, which is a member of the local group", remote_leader);
    job_count_on(peer);
    *channel = channel_to(peer, seed, tag);
    return MPI_SUCCESS;
}

int intercomm_create(struct comm *local, int leader, struct comm *bridge, int remote_leader, int tag,
                     struct comm **created)
{
    int error = check_leader("local_leader", leader, local->group);
    if (error)
        return error;
    struct leader_channel channel = {0};
    if (local->rank == leader)
        error = bridge ? find_channel(local->group, bridge->peers, remote_leader, bridge->context, tag, &channel)
                       : fail(MPI_ERR_COMM, "peer_comm is the null communicator at the local leader");
    channel.bridge = bridge;
    if (local->rank == leader && bridge && !error && bridge->is_revoked)
        error = loss_refuse(bridge);
    return join_groups(local, leader, channel, error, created);
}

int intercomm_create_from_groups(struct group *local, int leader, struct group *remote, int remote_leader,
                                 const char *tag, const struct info *info, struct errhandler *errhandler,
                                 struct comm **created)
{
    struct group_call call;
    struct comm *setup;
    int error = group_call_read(tag, info, errhandler, &call);
    *created = NULL;
    if (error || local->size == 0 || (remote && remote->size == 0))
        return error;
    if (local->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "this process is no member of local_group");
    error = check_leader("local_leader", leader, local);
    if (!error)
        error = comm_create_among(NULL, local, call.seed, 0, call.errhandler, &setup);
    if (error)
        return error;
    struct leader_channel channel = {0};
    if (local->rank == leader)
        error = remote ? find_channel(local, remote, remote_leader, call.seed, 0, &channel)
                       : fail(MPI_ERR_GROUP, "remote_group is the null group at the local leader");
    error = join_groups(setup, leader, channel, error, created);
    if (!error && *created)
        (*created)->hints = call.hints;
    object_release(&setup->object);
    return error;
}

static struct leader_channel channel_across(struct comm *inter, uint64_t seed)
{
    struct leader_channel channel = channel_to(group_peer(inter->peers, 0), seed, 0);
    channel.inter = inter;
    return channel;
}

/* The leaders decide, so that all agree on the order even if a group's members differ in `high`. */
static int decide_order(struct comm *comm, uint64_t seed, bool high, bool *local_first)
{
    int other = group_peer(comm->peers, 0);
    bool other_high = false;
    int error = swap(channel_across(comm, seed), &high, sizeof high, &other_high, sizeof other_high);
    *local_first = high != other_high ? other_high : identity_precedes(identity_of(job.rank), identity_of(other));
    return error;
}

int intercomm_merge(struct comm *comm, int high, struct comm **created)
{
    int error = loss_check(comm);
    if (error)
        return error;
    uint64_t seed = context_next_seed(comm);
    bool local_first = false;
    int own_error = comm->rank == 0 ? decide_order(comm, seed, high, &local_first) : MPI_SUCCESS;
    struct {
        int32_t error, local_first;
    } decision = {error_to_wire(own_error), local_first};
    error = collective_bcast_bytes(&decision, sizeof decision, 0, comm->local);
    if (own_error || error)
        return own_error ? own_error : error;
    if (decision.error)
        return fail(error_from_wire(decision.error), "rank 0, which leads, has lost rank 0 of the other group");
    struct group *all = decision.local_first ? group_concatenate(comm->group, comm->peers)
                                             : group_concatenate(comm->peers, comm->group);
    return comm_create(seed, all, NULL, comm->object.errhandler, created);
}

int intercomm_barrier(struct comm *comm)
{
    if (!comm_is_whole(comm))
        return loss_refuse(comm);
    uint64_t seed = context_next_seed(comm);
    int local_error = collective_barrier(comm->local, FORM_INTERNAL, NULL), remote_error = MPI_SUCCESS;
    char nothing = 0;
    if (comm->rank == 0)
        remote_error = swap(channel_across(comm, seed), &nothing, 0, &nothing, 0);
    if (!local_error)
        local_error = collective_bcast_bytes(&nothing, sizeof nothing, 0, comm->local);
    return local_error ? local_error : remote_error;
}
