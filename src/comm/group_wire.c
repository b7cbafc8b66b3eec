/* On the wire, a group is a list of runs: evenly spaced ranks of one job. Between jobs, it is its members' cards. */
#include "comm/group_wire.h"

#include "base/memory.h"
#include "message/core/external_peers.h"
#include "object/error.h"

struct identity_run {
    struct identity first;
    int32_t stride, length;
};

/* The longest run that starts at `rank`. */
static struct identity_run run_at(const struct group *group, int rank)
{
    struct identity_run run = {identity_of(group_peer(group, rank)), 1, 1};
    for (; rank + run.length < group->size; run.length++) {
        struct identity next = identity_of(group_peer(group, rank + run.length));
        if (!job_id_equals(next.job, run.first.job))
            break;
        if (run.length == 1)
            run.stride = (int32_t)(next.rank - run.first.rank);
        else if (next.rank != run.first.rank + (int64_t)run.length * run.stride)
            break;
    }
    if (!group->has_external_peers) /* Contexts are hashed from it, on either side of a checkpoint. */
        run.first.job = job.first_id;
    return run;
}

void *group_write(const struct group *group, size_t *bytes)
{
    size_t count = 0;
    for (int rank = 0; rank < group->size; rank += run_at(group, rank).length)
        count++;
    struct identity_run *runs = allocate(count, sizeof *runs);
    for (int rank = 0, i = 0; rank < group->size; rank += runs[i++].length)
        runs[i] = run_at(group, rank);
    *bytes = count * sizeof *runs;
    return runs;
}

static bool run_is_known(const struct identity_run *run)
{
    if (!job_has_had_id(run->first.job) || run->first.rank < 0 || run->first.rank >= job.size)
        return false;
    int64_t last = run->first.rank + ((int64_t)run->length - 1) * run->stride;
    return run->length > 0 && run->stride != 0 && last >= 0 && last < job.size;
}

static bool are_distinct(const int *members, int size)
{
    int highest = 0, rank = 0;
    for (int i = 0; i < size; i++)
        highest = (int)max64(highest, members[i]);
    bool *is_seen = allocate_zeroed((size_t)highest + 1, sizeof *is_seen);
    while (rank < size && !is_seen[members[rank]])
        is_seen[members[rank++]] = true;
    free(is_seen);
    return rank == size;
}

static int damaged(void)
{
    return fail(MPI_ERR_GROUP, "the other group has sent a damaged list of its members");
}

int group_read(const void *data, size_t bytes, struct group **created)
{
    const struct identity_run *runs = data;
    size_t count = bytes / sizeof *runs;
    int64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += runs[i].length;
        if (!run_is_known(&runs[i]) || size > job.size)
            return fail(MPI_ERR_GROUP, "the other group has a process that this one does not know");
    }
    int *members = allocate((size_t)size, sizeof *members), *next = members;
    for (size_t i = 0; i < count; i++)
        for (int step = 0; step < runs[i].length; step++)
            *next++ = (int)runs[i].first.rank + step * runs[i].stride;
    if (!are_distinct(members, (int)size)) {
        free(members);
        return damaged();
    }
    *created = group_of_members(members, (int)size);
    return MPI_SUCCESS;
}

int group_read_cards(const void *data, size_t bytes, struct group **created)
{
    const struct card *cards = data;
    int size = (int)(bytes / sizeof *cards), met = 0;
    int *members = allocate((size_t)size, sizeof *members);
    for (; met < size && cards[met].address_count <= CARD_ADDRESSES; met++) {
        members[met] = external_peer_add(&cards[met]);
        if (members[met] < 0)
            break;
    }
    bool is_whole = size > 0 && met == size && are_distinct(members, size);
    if (is_whole)
        *created = group_of_members(duplicate(members, (size_t)size, sizeof *members), size);
    while (met > 0)
        peer_release(members[--met]);
    free(members);
    return is_whole ? MPI_SUCCESS : damaged();
}
