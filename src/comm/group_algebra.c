/* Set operations on groups, and selections from them. */
#include "comm/group_algebra.h"

#include "base/memory.h"
#include "object/error.h"

#include <inttypes.h>

static int check_member(const struct group *group, const char *array, int index, int64_t rank)
{
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 ", but the group has %d members", array, index, rank,
                group->size);
}

int group_translate_ranks(const struct group *from, int count, const int ranks[], struct group *to, int translated[])
{
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && check_member(from, "ranks1", i, ranks[i]))
            return MPI_ERR_RANK;
    for (int i = 0; i < count; i++)
        translated[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : group_rank_of(to, group_peer(from, ranks[i]));
    return MPI_SUCCESS;
}

void group_filter(bool keep_common, const struct group *group, struct group *other, struct group **created)
{
    int *ranks = allocate((size_t)group->size, sizeof *ranks), size = 0;
    for (int rank = 0; rank < group->size; rank++)
        if ((group_rank_of(other, group_peer(group, rank)) != MPI_UNDEFINED) == keep_common)
            ranks[size++] = rank;
    *created = group_of_ranks(group, ranks, size);
}

void group_union(struct group *one, struct group *other, struct group **created)
{
    struct group *rest;
    group_filter(false, other, one, &rest);
    *created = group_concatenate(one, rest);
    object_release(&rest->object);
}

/* Distinct ranks of a group, in the order in which the program named them. */
struct rank_selection {
    const struct group *group;
    bool *chosen;
    int *ranks, count;
};

static struct rank_selection selection_start(const struct group *group)
{
    size_t size = (size_t)group->size;
    return (struct rank_selection){group, allocate_zeroed(size, sizeof(bool)), allocate(size, sizeof(int)), 0};
}

static int select_rank(struct rank_selection *selection, const char *array, int index, int rank)
{
    int error = check_member(selection->group, array, index, rank);
    if (error)
        return error;
    if (selection->chosen[rank])
        return fail(MPI_ERR_RANK, "%s[%d] names rank %d a second time", array, index, rank);
    selection->chosen[rank] = true;
    selection->ranks[selection->count++] = rank;
    return MPI_SUCCESS;
}

static void selection_invert(struct rank_selection *selection)
{
    selection->count = 0;
    for (int rank = 0; rank < selection->group->size; rank++)
        if (!selection->chosen[rank])
            selection->ranks[selection->count++] = rank;
}

static int selection_finish(struct rank_selection *selection, int error, bool exclude, struct group **created)
{
    if (exclude)
        selection_invert(selection);
    free(selection->chosen);
    if (error)
        free(selection->ranks);
    else
        *created = group_of_ranks(selection->group, selection->ranks, selection->count);
    return error;
}

int group_select(bool exclude, const struct group *group, int count, const int ranks[], struct group **created)
{
    struct rank_selection selection = selection_start(group);
    int error = MPI_SUCCESS;
    for (int i = 0; !error && i < count; i++)
        error = select_rank(&selection, "ranks", i, ranks[i]);
    return selection_finish(&selection, error, exclude, created);
}

enum { FIRST, LAST, STRIDE };

/* Checks a range and counts its ranks. Its bound need not be a rank, if the stride steps over it. */
static int measure_range(const struct group *group, int index, const int range[3], int *length)
{
    int64_t distance = (int64_t)range[LAST] - range[FIRST];
    if (range[STRIDE] == 0 || distance * range[STRIDE] < 0)
        return fail(MPI_ERR_ARG, "ranges[%d] has the stride %d, which does not lead from %d to %d", index,
                    range[STRIDE], range[FIRST], range[LAST]);
    int64_t steps = distance / range[STRIDE];
    int error = check_member(group, "ranges", index, range[FIRST]);
    if (!error)
        error = check_member(group, "ranges", index, range[FIRST] + steps * range[STRIDE]);
    if (!error)
        *length = (int)steps + 1;
    return error;
}

static int select_ranges(const struct group *group, int count, int ranges[][3], bool exclude, struct group **created)
{
    if (count > 0 && !ranges)
        return fail(MPI_ERR_ARG, "ranges is a null pointer");
    struct rank_selection selection = selection_start(group);
    int error = MPI_SUCCESS;
    for (int i = 0, length = 0; !error && i < count; i++) {
        error = measure_range(group, i, ranges[i], &length);
        for (int step = 0; !error && step < length; step++)
            error = select_rank(&selection, "ranges", i, ranges[i][FIRST] + step * ranges[i][STRIDE]);
    }
    return selection_finish(&selection, error, exclude, created);
}

int group_select_ranges(bool exclude, const struct group *group, int count, int ranges[][3], struct group **created)
{
    if (exclude || count != 1 || !ranges || group->members)
        return select_ranges(group, count, ranges, exclude, created);
    int length = 0, error = measure_range(group, 0, ranges[0], &length);
    if (error)
        return error;
    int stride = length > 1 ? group->stride * ranges[0][STRIDE] : 1;
    *created = group_in_session(group_of_range(group_peer(group, ranges[0][FIRST]), stride, length), group->session);
    return MPI_SUCCESS;
}
