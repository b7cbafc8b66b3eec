/* Keeps the trees of agreements and revocations up to date with the peers that are gone. */
#include "comm/survivors.h"

#include "job/peers.h"
#include "message/core/loss.h"
#include "transport/shared_memory.h"

static struct list all = LIST_EMPTY(all);
static bool any_may_be_gone, review_is_due, any_was_queued;

bool peer_is_gone(int number)
{
    const struct peer *peer = main_channel.peers[number];
    return peer && (peer->loss || peer->link.has_departed);
}

void survivors_send(enum am_kind kind, const struct active_message *message)
{
    if (peer_is_gone(message->peer))
        return;
    am_send(kind, message);
    any_was_queued |= am_is_queued(message->peer);
}

bool survivors_are_told(void)
{
    LIST_FOR_EACH(link, &main_channel.busy_peers) {
        const struct peer *peer = CONTAINER_OF(link, struct peer, busy);
        if (any_was_queued && peer->control_bytes && !peer->link.failure && !shared_memory_is_deserted(&peer->link))
            return false;
    }
    return true;
}

int survivors_peer(const struct survivors *survivors, int member)
{
    int front = survivors->groups[0]->size;
    return member < front ? group_peer(survivors->groups[0], member) : group_peer(survivors->groups[1], member - front);
}

int survivors_member(const struct survivors *survivors, int peer)
{
    for (int side = 0; side < 2 && survivors->groups[side]; side++) {
        int rank = group_rank_of(survivors->groups[side], peer);
        if (rank != MPI_UNDEFINED)
            return side * survivors->groups[0]->size + rank;
    }
    return NO_MEMBER;
}

static void remove_gone(struct survivors *survivors)
{
    for (int member = 0; any_may_be_gone && member < survivors->tree.size; member++)
        if (peer_is_gone(survivors_peer(survivors, member)))
            member_tree_remove(&survivors->tree, member);
}

void survivors_open(struct survivors *survivors, const struct comm *comm, void (*on_change)(struct survivors *))
{
    bool is_inter = comm_is_inter(comm);
    int side = is_inter && comm->peer_count &&
               identity_precedes(identity_of(group_peer(comm->peers, 0)), identity_of(group_peer(comm->group, 0)));
    *survivors = (struct survivors){.own_side = side, .on_change = on_change};
    survivors->groups[side] = object_retain(&comm->group->object);
    survivors->groups[!side] = is_inter ? object_retain(&comm->peers->object) : NULL;
    member_tree_init(&survivors->tree, comm->size + is_inter * comm->peer_count, comm->rank + side * comm->peer_count);
    list_append(&all, &survivors->link);
    remove_gone(survivors);
}

void survivors_close(struct survivors *survivors)
{
    list_remove(&survivors->link);
    member_tree_destroy(&survivors->tree);
    for (int side = 0; side < 2 && survivors->groups[side]; side++)
        object_release(&survivors->groups[side]->object);
}

static void watch(const struct survivors *survivors, int member)
{
    int peer = survivors_peer(survivors, member);
    if (peer_is_external(peer))
        link_connect(&peer_get(peer)->link);
}

void survivors_watch(const struct survivors *survivors)
{
    if (!external_peers_exist())
        return;
    int parent = member_tree_parent(&survivors->tree);
    if (parent != NO_MEMBER)
        watch(survivors, parent);
    FOR_EACH_CHILD(child, &survivors->tree)
        watch(survivors, child);
}

static void review_all(struct task *task UNUSED)
{
    review_is_due = false;
    LIST_FOR_EACH(link, &all) {
        struct survivors *survivors = CONTAINER_OF(link, struct survivors, link);
        remove_gone(survivors);
        survivors->on_change(survivors);
    }
}

/* The news may come from inside one of the protocols, so the review is left to progress. */
static void on_news(void)
{
    static struct task review = {.run = review_all, .suits_service = true};
    any_may_be_gone = true;
    if (review_is_due || list_is_empty(&all))
        return;
    review_is_due = true;
    progress_defer(&review);
    progress_interrupt();
}

void survivors_start(void)
{
    static struct loss_listener listener = {.on_news = on_news};
    loss_listen(&listener);
}
