/* Moves any part of a layout's stream between memory and a packed buffer.
 *
 * The walk recurses only into nodes of at most half their parent's size, or with fewer runs than a small bound, so its
 * stack stays small however deeply types are nested. Pieces are not always moved in order. */
#include "datatype/copy.h"
#include "datatype/device.h"

enum {
    FEW_RUNS = 16,      /* arrays of nodes this simple are moved a field at a time, */
    BATCH_BYTES = 4096, /* in batches that stay in the L1 cache; bench row: "fields of 2048 particles" */
    BOUNCE_BYTES = 8192
};

/* Corresponding places on both sides, and the direction. */
struct cursor {
    char *memory, *packed;
    bool unpack;
};

/* `count` whole nodes, and how far apart they are on each side. */
struct node_array {
    int64_t count, stride, packed_stride;
};

static void move_part(const struct layout *node, struct cursor at, int64_t offset, int64_t bytes);

static inline struct cursor advanced(struct cursor at, int64_t in_memory, int64_t in_packed)
{
    return (struct cursor){displace(at.memory, in_memory), at.packed + in_packed, at.unpack};
}

static inline ALWAYS_INLINE void move_run(struct cursor at, int64_t offset, int64_t bytes)
{
    char *memory = displace(at.memory, offset);
    copy_block(at.unpack ? memory : at.packed, at.unpack ? at.packed : memory, bytes);
}

static void move_runs(struct cursor at, int64_t length, struct node_array array)
{
    if (at.unpack)
        copy_strided(at.memory, array.stride, at.packed, array.packed_stride, length, array.count);
    else
        copy_strided(at.packed, array.packed_stride, at.memory, array.stride, length, array.count);
}

static void move_fields(const struct layout *node, struct cursor at, struct node_array array);

/* Moves the same block, of `bytes`, in each node of an array. */
static void move_field(const struct layout *child, int64_t stride, int64_t bytes, struct cursor at,
                       struct node_array array)
{
    if (layout_tiles(child, stride))
        move_runs(at, bytes, array);
    else
        for (; bytes; bytes -= child->size, at = advanced(at, stride, child->size))
            move_fields(child, at, array);
}

static void move_fields(const struct layout *node, struct cursor at, struct node_array array)
{
    if (node->runs == 1) {
        move_runs(at, node->size, array);
    } else if (node->kind == LAYOUT_STRIDED) {
        move_field(node->child, node->stride, node->size, at, array);
    } else if (node->kind == LAYOUT_LISTED) {
        for (int64_t i = 0; i < node->count; i++)
            move_fields(node->child, advanced(at, node->displacements[i], i * node->child->size), array);
    } else {
        for (int64_t i = 0; i < node->count; i++) {
            struct layout_member member = layout_member(node, i);
            move_field(member.child, member.stride, node->offsets[i + 1] - node->offsets[i],
                       advanced(at, node->displacements[i], node->offsets[i]), array);
        }
    }
}

static void move_whole(const struct layout *node, int64_t stride, struct cursor at, int64_t count)
{
    if (node->runs == 1) {
        move_runs(at, node->size, (struct node_array){count, stride, node->size});
        return;
    }
    int64_t batch = node->runs <= FEW_RUNS ? BATCH_BYTES / node->size : 0;
    while (count) {
        int64_t now = min64(batch, count);
        if (now >= node->runs) {
            move_fields(node, at, (struct node_array){now, stride, node->size});
        } else {
            now = 1;
            move_part(node, at, 0, node->size);
        }
        count -= now;
        at = advanced(at, count ? now * stride : 0, now * node->size);
    }
}

static void move_listed(const struct layout *node, const int64_t *displacements, struct cursor at, int64_t count)
{
    if (node->runs > 1)
        for (int64_t i = 0; i < count; i++)
            move_part(node, advanced(at, displacements[i], i * node->size), 0, node->size);
    else if (at.unpack)
        copy_scatter(at.memory, displacements, at.packed, node->size, count);
    else
        copy_gather(at.packed, at.memory, displacements, node->size, count);
}

/* Part of the stream of many `node`, which lie at `displacements` or, without any, `stride` apart. */
static void move_many(const struct layout *node, int64_t stride, const int64_t *displacements, struct cursor at,
                      int64_t offset, int64_t bytes)
{
    int64_t index = offset / node->size;
    offset %= node->size;
    while (bytes) {
        struct cursor here = advanced(at, displacements ? displacements[index] : index * stride, 0);
        int64_t count = offset ? 0 : bytes / node->size;
        int64_t moved = count ? count * node->size : min64(bytes, node->size - offset);
        if (count <= 1)
            move_part(node, here, offset, moved);
        else if (displacements)
            move_listed(node, displacements + index, at, count);
        else
            move_whole(node, stride, here, count);
        index += max64(count, 1);
        offset = 0;
        bytes -= moved;
        at.packed += moved;
    }
}

/* A call of move_part that is still to be made. */
struct pending_part {
    const struct layout *node;
    struct cursor at;
    int64_t offset, bytes;
};

/* Moves part of an indexed or struct node, except for what lies in a child of more than half its size. */
static struct pending_part move_blocks(const struct layout *node, struct cursor at, int64_t offset, int64_t bytes)
{
    struct pending_part left = {0};
    int64_t block = layout_block_at(node, offset);
    for (offset -= node->offsets[block]; bytes; block++, offset = 0) {
        struct layout_member member = layout_member(node, block);
        struct cursor here = advanced(at, node->displacements[block], 0);
        int64_t moved = min64(bytes, node->offsets[block + 1] - node->offsets[block] - offset);
        if (layout_tiles(member.child, member.stride))
            move_run(here, offset, moved);
        else if (member.child->size > node->size / 2)
            left = (struct pending_part){member.child, here, offset, moved};
        else
            move_many(member.child, member.stride, NULL, here, offset, moved);
        bytes -= moved;
        at.packed += moved;
    }
    return left;
}

static void move_part(const struct layout *node, struct cursor at, int64_t offset, int64_t bytes)
{
    struct pending_part part = {node, at, offset, bytes};
    while (part.node->runs > 1 && part.node->offsets) {
        part = move_blocks(part.node, part.at, part.offset, part.bytes);
        if (!part.node)
            return;
    }
    if (part.node->runs == 1)
        move_run(part.at, part.offset, part.bytes);
    else
        move_many(part.node->child, part.node->stride, part.node->displacements, part.at, part.offset, part.bytes);
}

static void move(const struct datatype *type, struct cursor at, int64_t offset, size_t bytes)
{
    if (bytes)
        move_many(type->shape.layout, type->extent, NULL, advanced(at, type->shape.origin, 0), offset, (int64_t)bytes);
}

/* Out of line, so that the host's path needs no stack frame. */
static COLD void move_twin(const struct datatype *twin, const void *base, int64_t offset, const void *packed,
                           size_t bytes, bool unpack)
{
    device_keep_failure(unpack ? device_unpack(twin, (void *)base, offset, packed, bytes)
                               : device_pack(twin, base, offset, (void *)packed, bytes));
}

void layout_pack(const struct datatype *type, const void *base, int64_t offset, void *packed, size_t bytes)
{
    if (datatype_is_twin(type))
        move_twin(type, base, offset, packed, bytes, false);
    else
        move(type, (struct cursor){(char *)base, packed, false}, offset, bytes);
}

void layout_unpack(const struct datatype *type, void *base, int64_t offset, const void *packed, size_t bytes)
{
    if (datatype_is_twin(type))
        move_twin(type, base, offset, packed, bytes, true);
    else
        move(type, (struct cursor){base, (char *)packed, true}, offset, bytes);
}

void datatype_copy(void *to, const struct datatype *to_type, const void *from, const struct datatype *from_type,
                   int64_t bytes)
{
    if (to_type->direct) {
        datatype_pack(from_type, from, 0, displace(to, to_type->true_lb), bytes);
    } else if (from_type->direct) {
        layout_unpack(to_type, to, 0, displace(from, from_type->true_lb), bytes);
    } else if (datatype_is_twin(to_type) || datatype_is_twin(from_type)) {
        device_keep_failure(device_copy(to, to_type, from, from_type, bytes));
    } else {
        _Alignas(CACHE_LINE) char bounce[BOUNCE_BYTES];
        for (int64_t done = 0; done < bytes; done += BOUNCE_BYTES) {
            size_t piece = min64(BOUNCE_BYTES, bytes - done);
            layout_pack(from_type, from, done, bounce, piece);
            layout_unpack(to_type, to, done, bounce, piece);
        }
    }
}
