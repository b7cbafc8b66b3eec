/* Making groups, and finding a process in one. */
#include "object/group.h"

#include "base/memory.h"
#include "job/peers.h"

static struct group empty = {.rank = MPI_UNDEFINED, .stride = 1};

__attribute__((constructor)) static void predefine_empty_group(void)
{
    object_predefine(&empty.object, OBJECT_GROUP, (uintptr_t)MPI_GROUP_EMPTY);
}

static void visit_external_peers(const struct group *group, void (*visit)(int peer))
{
    for (int rank = 0; group->has_external_peers && rank < group->size; rank++)
        visit(group_peer(group, rank));
}

static struct group *retain_external_peers(struct group *group)
{
    if (!group->members)
        group->has_external_peers =
            peer_is_external(group->first) || peer_is_external(group_peer(group, group->size - 1));
    for (int rank = 0; group->members && rank < group->size; rank++)
        group->has_external_peers |= peer_is_external(group->members[rank]);
    visit_external_peers(group, peer_retain);
    return group;
}

static void group_destroy(struct object *object)
{
    struct group *group = (struct group *)object;
    visit_external_peers(group, peer_release);
    free(group->members);
    free(group->ranks_by_peer);
    if (group->session)
        object_release(&group->session->object);
}

struct group *group_of_range(int first, int stride, int size)
{
    if (size == 0)
        return object_retain(&empty.object);
    struct group *group = object_create(OBJECT_GROUP, sizeof *group, group_destroy);
    group->size = size;
    group->first = first;
    group->stride = size > 1 ? stride : 1;
    group->rank = group_rank_of(group, job.rank);
    return retain_external_peers(group);
}

static bool is_range(const int *members, int size)
{
    for (int i = 2; i < size; i++)
        if (members[i] - members[i - 1] != members[1] - members[0])
            return false;
    return true;
}

struct group *group_of_members(int *members, int size)
{
    if (is_range(members, size)) {
        struct group *range = group_of_range(size ? members[0] : 0, size > 1 ? members[1] - members[0] : 1, size);
        free(members);
        return range;
    }
    struct group *group = object_create(OBJECT_GROUP, sizeof *group, group_destroy);
    group->size = size;
    group->members = members;
    group->rank = MPI_UNDEFINED;
    for (int rank = 0; rank < size; rank++)
        if (members[rank] == job.rank)
            group->rank = rank;
    return retain_external_peers(group);
}

struct group *group_in_session(struct group *group, struct session *session)
{
    if (session && group != &empty)
        group->session = object_retain(&session->object);
    return group;
}

struct group *group_of_ranks(const struct group *parent, int *ranks, int size)
{
    for (int i = 0; i < size; i++)
        ranks[i] = group_peer(parent, ranks[i]);
    return group_in_session(group_of_members(ranks, size), parent->session);
}

struct group *group_concatenate(const struct group *front, const struct group *back)
{
    int size = front->size + back->size, *members = allocate((size_t)size, sizeof *members);
    for (int rank = 0; rank < size; rank++)
        members[rank] = rank < front->size ? group_peer(front, rank) : group_peer(back, rank - front->size);
    return group_in_session(group_of_members(members, size), front->size ? front->session : back->session);
}

static int compare_by_peer(const void *one, const void *other, void *members)
{
    return ((int *)members)[*(const int *)one] - ((int *)members)[*(const int *)other];
}

static void sort_ranks(struct group *group)
{
    group->ranks_by_peer = allocate((size_t)group->size, sizeof(int));
    for (int rank = 0; rank < group->size; rank++)
        group->ranks_by_peer[rank] = rank;
    qsort_r(group->ranks_by_peer, (size_t)group->size, sizeof(int), compare_by_peer, group->members);
}

static int search_members(struct group *group, int peer)
{
    if (!group->ranks_by_peer)
        sort_ranks(group);
    for (int low = 0, high = group->size; low < high;) {
        int middle = low + (high - low) / 2, rank = group->ranks_by_peer[middle];
        if (group->members[rank] == peer)
            return rank;
        if (group->members[rank] < peer)
            low = middle + 1;
        else
            high = middle;
    }
    return MPI_UNDEFINED;
}

int group_rank_of(struct group *group, int peer)
{
    if (group->members)
        return search_members(group, peer);
    int distance = peer - group->first, rank = distance / group->stride;
    return distance % group->stride == 0 && rank >= 0 && rank < group->size ? rank : MPI_UNDEFINED;
}

int group_member_elsewhere(const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        if (!peer_is_external(group_peer(group, rank)) && job_local_rank_of(group_peer(group, rank)) < 0)
            return rank;
    return -1;
}

int group_compare(const struct group *one, struct group *other)
{
    if (one == other)
        return MPI_IDENT;
    if (one->size != other->size)
        return MPI_UNEQUAL;
    int result = MPI_IDENT;
    for (int rank = 0; rank < one->size; rank++) {
        int peer = group_peer(one, rank);
        if (peer == group_peer(other, rank))
            continue;
        if (group_rank_of(other, peer) == MPI_UNDEFINED)
            return MPI_UNEQUAL;
        result = MPI_SIMILAR;
    }
    return result;
}
