/* Who reads from whom in a collective through shared memory, so that data crosses between NUMA nodes and between caches
 * once for each of those, and not once for each member. It only computes. */
#pragma once

#include "base/cpus.h"

/* Smaller groups would save too little to pay for their further step. */
enum { LEAST_GROUP = 4 };

/* Members that share the work on a vector. The one at each position has the slice of that number. */
struct holders {
    const int *members; /* null where they are the positions */
    int count;
    int position; /* of this member; `count` or more if it has none */
};

struct member_groups {
    /* The members on this one's NUMA node, and then those that share its cache. A tier that divides nothing is left
     * out, on all members alike. */
    struct holders tiers[2];
    int tier_count;
    /* A reduction may join only aligned blocks of members. Each block of `width` lies within a group, and is combined
     * there first; the `reducers` then join the blocks. It is 1 if there are no such blocks. */
    int width;
    struct holders reducers;
    int *memory; /* for the caller to free */
};

struct member_groups member_groups_of(const struct cpu_locality *localities, int size, int member);

/* Of the block of `width` members from `first`, the one that works with `member`: that at the same place, unless the
 * block is cut short by `size`. */
static inline int counterpart_in_block(int size, int first, int width, int member)
{
    int place = member & (width - 1);
    return first + (likely(first + place < size) ? place : place % (size - first));
}

static inline int holder_at(const struct holders *holders, int position)
{
    return holders->members ? holders->members[position] : position;
}

/* Of each slice of a vector of `bytes`, but the last ones. No cache line is split. */
static inline size_t slice_bytes(const struct holders *holders, size_t bytes)
{
    return (bytes + (size_t)holders->count * CACHE_LINE - 1) / ((size_t)holders->count * CACHE_LINE) * CACHE_LINE;
}
