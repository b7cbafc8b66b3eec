/* The tree of the rooted algorithms.
 *
 * Positions form aligned blocks whose widths are the powers of the radix. The root leads the blocks that hold it, and
 * every other block is led by its first member. So a subtree is always a run of positions, in order, whatever the root.
 */
#pragma once

#include "collective/schedule.h"

/* When oversubscribed, a round costs more than a few dozen messages. Bench row: "crowded barrier". */
enum { OVERSUBSCRIBED_RADIX = 32 };

/* Sending a small message costs far less than its latency, so trees are wider. Bench row: "broadcast 2048". */
enum { SMALL_BYTES = 2048, SMALL_RADIX = 4 };

/* Among a few hosts, small data goes through one of them: in two rounds, and with the fewest messages. Bench row:
 * "hosts barrier". */
enum { STAR_RADIX = 8 };

static inline bool team_is_star(const struct team *team, int64_t bytes)
{
    return team->distant && !team->hosts && team->size > 2 && team->size <= STAR_RADIX && bytes <= SMALL_BYTES;
}

static inline int64_t radix_for(const struct team *team, int64_t bytes)
{
    if (team->oversubscribed)
        return OVERSUBSCRIBED_RADIX;
    return team_is_star(team, bytes) ? STAR_RADIX : bytes <= SMALL_BYTES ? SMALL_RADIX : 2;
}

struct tree {
    int64_t size, position, radix;
    int64_t width;  /* of the widest block that this member leads */
    int64_t parent; /* -1 at the root */
};

static inline int64_t highest_bit(int64_t value)
{
    return value ? (int64_t)1 << (63 - __builtin_clzll((uint64_t)value)) : 0;
}

/* The block of `width` that holds `position`, less what lies beyond the team. */
static inline struct run tree_block(const struct tree *tree, int64_t position, int64_t width)
{
    int64_t first = position & -width;
    return (struct run){first, min64(width, tree->size - first)};
}

/* `radix` is a power of two. */
static inline struct tree tree_of(const struct team *team, int root, int64_t radix)
{
    struct tree tree = {team->size, team->position, radix, 1, -1};
    for (; tree.width < tree.size; tree.width *= radix) {
        int64_t mask = -(tree.width * radix), first = tree.position & mask;
        int64_t leader = (root & mask) == first ? root : first;
        if (leader != tree.position) {
            tree.parent = leader;
            break;
        }
    }
    return tree;
}

/* Steps `child` through the subtrees below this member, widest first; each is led by its first position. Start with
 * {0}. */
struct tree_child {
    struct run run;
    int64_t width;
};

static inline bool tree_next_child(const struct tree *tree, struct tree_child *child)
{
    int64_t first = child->run.first + child->width;
    if (!child->width) {
        child->width = tree->width;
        first = tree->size;
    }
    for (;; first += child->width) {
        struct run block =
            tree_block(tree, tree->position, child->width == tree->width ? 1 : child->width * tree->radix);
        if (first >= block.first + block.count) {
            if (child->width == 1)
                return false;
            first = tree->position & -child->width;
            child->width >>= __builtin_ctzll((uint64_t)tree->radix);
        }
        if (first != (tree->position & -child->width)) {
            child->run = tree_block(tree, first, child->width);
            return true;
        }
    }
}
