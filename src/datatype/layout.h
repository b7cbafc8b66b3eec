/* Where the bytes of a type map lie: a tree in type-map order, whose size never depends on a repeat count.
 *
 * A node's first byte is at address 0, so moving a node changes nothing in it. Nodes never change, and types share
 * them. No node is empty, and each inner node has at least two parts. Besides its children a node holds only numbers
 * that are the same in every ABI. */
#pragma once

#include "base/compiler.h"

enum layout_kind {
    LAYOUT_BASIC,   /* one `element` */
    LAYOUT_STRIDED, /* `count` of `child`, `stride` apart */
    LAYOUT_LISTED,  /* one `child` at each of `count` displacements */
    LAYOUT_INDEXED, /* at each displacement a block: as many of `child`, `stride` apart, as `offsets` leaves room for */
    LAYOUT_STRUCT   /* the same, but each block has its own child and stride, in `members` */
};

struct layout_member {
    const struct layout *child;
    int64_t stride;
    int64_t elements_before;
};

struct layout {
    uint8_t kind;
    uint8_t element; /* the number of a predefined type */
    int64_t size, elements;
    int64_t runs; /* 1 if its bytes follow each other in memory; otherwise the sum over its parts */
    int64_t count, stride;
    const struct layout *child;
    int64_t *displacements;
    int64_t *offsets; /* of each block in the packed stream, and then of the end */
    struct layout_member *members;
    struct layout *next_owned;
};

struct layout_block {
    const struct layout *child;
    int64_t repeats, stride, displacement;
};

/* These two give the simplest node that they can, and add any new ones to the list `owned`. The caller has checked
 * that sizes and distances fit in 64 bits. The blocks are used as scratch space. */
const struct layout *layout_repeat(struct layout **owned, const struct layout *child, int64_t count, int64_t stride);
const struct layout *layout_join(struct layout **owned, struct layout_block *blocks, int64_t count);

void layouts_free(struct layout *owned);

/* The block of an indexed or struct node that holds this byte of its stream. */
int64_t layout_block_at(const struct layout *node, int64_t offset);

/* Convert between the bytes and the elements of a prefix of an array. -1 for part of an element, or an overflow. */
int64_t layout_elements_in(const struct layout *node, int64_t bytes);
int64_t layout_bytes_in(const struct layout *node, int64_t elements);

static inline struct layout_member layout_member(const struct layout *node, int64_t block)
{
    return node->members ? node->members[block] : (struct layout_member){node->child, node->stride, 0};
}

/* Whether any number of `node`, `stride` apart, is one run of bytes. */
static inline bool layout_tiles(const struct layout *node, int64_t stride)
{
    return node->runs == 1 && stride == node->size;
}
