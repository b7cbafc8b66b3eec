/* MPI_Comm_split: one allgather of colors and keys, from which each rank works out its own group. */
#include "base/memory.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "job/job.h"
#include "object/error.h"

struct choice {
    int32_t color, key;
    int32_t placement; /* if the color stands for a host: which of the job's placements, from 1; or else 0 */
};

static int compare_by_key(const void *one, const void *other, void *choices)
{
    int left = *(const int *)one, right = *(const int *)other;
    int32_t left_key = ((struct choice *)choices)[left].key, right_key = ((struct choice *)choices)[right].key;
    return left_key != right_key ? (left_key > right_key) - (left_key < right_key) : left - right;
}

/* Insertion is faster for a few ranks (row "split, barrier and free"), and for any number that are in order already. */
static void sort_by_key(int *members, int size, struct choice *choices)
{
    enum { FEW = 16 };
    for (int sorted = 1; sorted < size; sorted++) {
        int member = members[sorted], place = sorted;
        for (int32_t key = choices[member].key; place > 0 && choices[members[place - 1]].key > key; place--)
            members[place] = members[place - 1];
        members[place] = member;
        if (sorted - place > FEW) {
            qsort_r(members, (size_t)size, sizeof *members, compare_by_key, choices);
            return;
        }
    }
}

static struct group *group_with_color(const struct group *all, struct choice *choices, int color)
{
    int size = 0;
    for (int rank = 0; rank < all->size; rank++)
        size += choices[rank].color == color;
    int *members = allocate((size_t)size, sizeof *members);
    for (int rank = 0, next = 0; next < size; rank++)
        if (choices[rank].color == color)
            members[next++] = rank;
    sort_by_key(members, size, choices);
    return group_of_ranks(all, members, size);
}

/* The members that chose by host must have seen one placement, though a restart may come between their calls. */
struct placements {
    int32_t latest;
    bool differ;
};

/* Finds those of the communicator's peers that chose this rank's color: none, if it chose none. */
static int find_alike(struct comm *comm, struct choice mine, struct placements *seen, struct group **alike)
{
    struct choice *choices = allocate((size_t)comm->peer_count, sizeof *choices);
    int error = collective_allgather_bytes(&mine, sizeof mine, choices, comm);
    for (int rank = 0; !error && rank < comm->peer_count; rank++) {
        if (choices[rank].placement) {
            seen->differ |= seen->latest && seen->latest != choices[rank].placement;
            seen->latest = choices[rank].placement;
        }
    }
    if (!error)
        *alike = mine.color < 0 ? group_of_range(0, 1, 0) : group_with_color(comm->peers, choices, mine.color);
    free(choices);
    return error;
}

static int split(struct comm *comm, bool by_host, int color, int key, struct comm **created)
{
    uint64_t seed = context_next_seed(comm);
    for (;;) {
        struct choice mine = {by_host ? job_rank_of_local(0) : color, key, by_host ? job.rejoins + 1 : 0};
        struct placements seen = {0};
        struct group *peers, *local = NULL;
        int error = find_alike(comm, mine, &seen, &peers);
        if (error)
            return error;
        if (comm_is_inter(comm))
            error = find_alike(comm->local, mine, &seen, &local);
        if (!error && !seen.differ && peers->size > 0)
            return comm_create(context_derive(seed, (uint64_t)mine.color), local ? local : peers, local ? peers : NULL,
                               comm->object.errhandler, created);

        object_release(&peers->object);
        if (local)
            object_release(&local->object);
        *created = NULL;
        if (error || !seen.differ)
            return error;
    }
}

int comm_split(struct comm *comm, int color, int key, struct comm **created)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "color is %d, but must be at least 0, or MPI_UNDEFINED", color);
    return split(comm, false, color, key, created);
}

int comm_split_by_host(struct comm *comm, int key, struct comm **created)
{
    return split(comm, true, 0, key, created);
}
