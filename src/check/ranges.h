/* Which bytes a buffer occupies, exactly for any datatype, and sets of buffers that are searched for overlaps.
 *
 * An overlap that is found is real. To bound time and memory, one may be missed: a buffer keeps only its first 262,144
 * evenly spaced groups of runs, and a search ends after a number of steps in proportion to the runs that it seeks. */
#pragma once

#include "datatype/datatype.h"

/* Runs in ascending order, and their place in a set. */
struct range {
    struct runs runs;
    void *owner;
    struct range *children[2];
    int64_t reach; /* where the last of it and its descendants ends */
};

/* The bytes of one buffer. All zeros is empty. It must not grow while it is in a set. */
struct ranges {
    struct range *items;
    int count;
};

/* All zeros is empty. It owns nothing, so it may be zeroed to forget all its buffers. */
struct range_set {
    struct range *root;
};

/* Adds an array of `type` at `at`, which is an address or an offset in a window. */
void ranges_add(struct ranges *ranges, const struct datatype *type, int64_t at, int64_t count);
void ranges_add_runs(struct ranges *ranges, struct runs runs);
void ranges_free(struct ranges *ranges);

/* Makes all that follows several times faster for a datatype with many blocks in no order. */
void ranges_sort(struct ranges *ranges);

/* Whether they share a byte, and whether some byte was added twice. The first argument must be in no set. */
bool ranges_overlap(struct ranges *a, const struct ranges *b);
bool ranges_overlap_themselves(struct ranges *ranges);

void range_set_insert(struct range_set *set, struct ranges *ranges, void *owner);
void range_set_remove(struct range_set *set, struct ranges *ranges);

/* The owner of a buffer that shares a byte with `ranges`, and that `counts` accepts unless it is null; or null. Keep
 * buffers that never conflict, such as those that are only read, in a set of their own, since refusals use up steps. */
void *range_set_find(const struct range_set *set, const struct ranges *ranges,
                     bool (*counts)(void *owner, void *argument), void *argument);
