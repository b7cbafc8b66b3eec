/* Builds layouts, merging what can be merged, and measures them. */
#include "datatype/layout.h"

#include "base/memory.h"

static struct layout *new_node(struct layout **owned, struct layout contents)
{
    contents.next_owned = *owned;
    return *owned = duplicate(&contents, 1, sizeof contents);
}

void layouts_free(struct layout *owned)
{
    while (owned) {
        struct layout *next = owned->next_owned;
        free(owned->displacements);
        free(owned->offsets);
        free(owned->members);
        free(owned);
        owned = next;
    }
}

static bool is_product(int64_t value, int64_t a, int64_t b)
{
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) && product == value;
}

/* Flattens a repetition of a strided node whose stride it continues into one longer repetition. */
static void unwrap(struct layout_block *block)
{
    const struct layout *child = block->child;
    if (child->kind == LAYOUT_STRIDED && is_product(block->stride, child->count, child->stride))
        *block = (struct layout_block){child->child, block->repeats * child->count, child->stride, block->displacement};
}

static int64_t runs_of(const struct layout_block *block)
{
    return layout_tiles(block->child, block->stride) ? 1 : block->repeats * block->child->runs;
}

const struct layout *layout_repeat(struct layout **owned, const struct layout *child, int64_t count, int64_t stride)
{
    if (count == 1)
        return child;
    struct layout_block block = {child, count, stride, 0};
    unwrap(&block);
    return new_node(owned, (struct layout){.kind = LAYOUT_STRIDED,
                                           .size = count * child->size,
                                           .elements = count * child->elements,
                                           .runs = runs_of(&block),
                                           .count = block.repeats,
                                           .stride = block.stride,
                                           .child = block.child});
}

static bool same_child(const struct layout_block *a, const struct layout_block *b)
{
    return a->child == b->child && a->stride == b->stride;
}

/* The simplest kind of node that can hold these blocks. */
static enum layout_kind kind_for(const struct layout_block *blocks, int64_t count)
{
    bool same_length = true, evenly_spaced = true;
    for (int64_t i = 1; i < count; i++) {
        if (!same_child(&blocks[i], blocks))
            return LAYOUT_STRUCT;
        same_length &= blocks[i].repeats == blocks->repeats;
        evenly_spaced &= blocks[i].displacement - blocks[i - 1].displacement == blocks[1].displacement;
    }
    if (!same_length)
        return LAYOUT_INDEXED;
    return evenly_spaced ? LAYOUT_STRIDED : LAYOUT_LISTED;
}

static int64_t merge_neighbours(struct layout_block *blocks, int64_t count)
{
    struct layout_block *last = blocks;
    for (const struct layout_block *next = blocks + 1; next < blocks + count; next++) {
        if (same_child(last, next) && is_product(next->displacement - last->displacement, last->repeats, last->stride))
            last->repeats += next->repeats;
        else
            *++last = *next;
    }
    return last + 1 - blocks;
}

static void record_blocks(struct layout *node, const struct layout_block *blocks)
{
    bool one_run = true;
    for (int64_t i = 0; i < node->count; i++) {
        const struct layout_block *block = &blocks[i];
        node->displacements[i] = block->displacement;
        if (node->members)
            node->members[i] = (struct layout_member){block->child, block->stride, node->elements};
        one_run &= runs_of(block) == 1 && block->displacement == node->size;
        node->runs += runs_of(block);
        node->size += block->repeats * block->child->size;
        node->elements += block->repeats * block->child->elements;
        if (node->offsets)
            node->offsets[i + 1] = node->size;
    }
    if (one_run)
        node->runs = 1;
}

const struct layout *layout_join(struct layout **owned, struct layout_block *blocks, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        blocks[i].displacement -= blocks->displacement;
        unwrap(&blocks[i]);
    }
    /* Blocks of one length copy faster than fewer blocks of several. */
    enum layout_kind kind = kind_for(blocks, count);
    if (kind == LAYOUT_INDEXED || kind == LAYOUT_STRUCT) {
        count = merge_neighbours(blocks, count);
        kind = kind_for(blocks, count);
    }
    const struct layout *child = blocks->child;
    if (kind == LAYOUT_STRIDED || kind == LAYOUT_LISTED)
        child = layout_repeat(owned, child, blocks->repeats, blocks->stride);
    if (kind == LAYOUT_STRIDED)
        return layout_repeat(owned, child, count, blocks[count > 1].displacement);

    struct layout *node =
        new_node(owned, (struct layout){.kind = kind, .count = count, .stride = blocks->stride, .child = child});
    node->displacements = allocate(count, sizeof *node->displacements);
    if (kind != LAYOUT_LISTED)
        node->offsets = allocate_zeroed(count + 1, sizeof *node->offsets);
    if (kind == LAYOUT_STRUCT)
        node->members = allocate(count, sizeof *node->members);
    record_blocks(node, blocks);
    return node;
}

enum unit { BYTES, ELEMENTS };

static int64_t amount_in(const struct layout *node, enum unit unit)
{
    return unit == BYTES ? node->size : node->elements;
}

static int64_t amount_before(const struct layout *node, int64_t block, enum unit unit)
{
    return unit == BYTES ? node->offsets[block] : node->members[block].elements_before;
}

static int64_t find_block(const struct layout *node, int64_t amount, enum unit unit)
{
    int64_t low = 0, high = amount ? node->count : 1;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (amount_before(node, middle, unit) <= amount)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int64_t layout_block_at(const struct layout *node, int64_t offset)
{
    return find_block(node, offset, BYTES);
}

static int64_t convert(const struct layout *node, int64_t amount, enum unit from, enum unit to)
{
    if (!node || amount < 0)
        return amount ? -1 : 0;
    for (int64_t result = 0;;) {
        int64_t whole;
        if (__builtin_mul_overflow(amount / amount_in(node, from), amount_in(node, to), &whole) ||
            __builtin_add_overflow(result, whole, &result))
            return -1;
        amount %= amount_in(node, from);
        if (amount == 0)
            return result;
        if (node->kind == LAYOUT_BASIC)
            return -1;
        int64_t block = 0;
        if (node->kind == LAYOUT_STRUCT) {
            block = find_block(node, amount, from);
            amount -= amount_before(node, block, from);
            if (__builtin_add_overflow(result, amount_before(node, block, to), &result))
                return -1;
        }
        node = layout_member(node, block).child;
    }
}

int64_t layout_elements_in(const struct layout *node, int64_t bytes)
{
    return convert(node, bytes, BYTES, ELEMENTS);
}

int64_t layout_bytes_in(const struct layout *node, int64_t elements)
{
    return convert(node, elements, ELEMENTS, BYTES);
}
