/* Derives a datatype's sizes, bounds and runs from its shape. */
#include "datatype/datatype.h"

bool datatype_take_shape(struct datatype *type, const struct shape *shape)
{
    struct builder builder = {0};
    type->shape = *shape;
    type->size = shape->size;
    type->lb = shape_lb(shape);
    type->extent = shape_extent(&builder, shape);
    type->true_lb = shape->true_lb;
    type->true_extent = shape->true_ub - shape->true_lb;
    type->dense = !shape->layout || layout_tiles(shape->layout, type->extent);
    type->direct = type->dense;
    checked_sum(&builder, type->lb, type->extent);
    return !builder.overflow;
}

/* It descends the layout each time. */
struct runs datatype_runs_at(const struct datatype *type, int64_t offset, int64_t bytes)
{
    /* An array of `node`, whose stream ends at `end`. */
    const struct layout *node = type->shape.layout;
    int64_t at = type->shape.origin, stride = type->extent, end = offset + bytes;
    for (;;) {
        bytes = min64(bytes, end - offset);
        if (layout_tiles(node, stride))
            return (struct runs){at + offset, bytes, 1, 0};
        at += offset / node->size * stride;
        offset %= node->size;
        if (node->runs == 1 && offset == 0 && bytes >= node->size)
            return (struct runs){at, node->size, bytes / node->size, stride};
        end = node->size;
        if (node->runs == 1) {
            stride = node->size;
        } else if (node->kind == LAYOUT_STRIDED) {
            stride = node->stride;
            node = node->child;
        } else if (node->kind == LAYOUT_LISTED) {
            at += node->displacements[offset / node->child->size];
            node = node->child;
            offset %= node->size;
            stride = end = node->size;
        } else {
            int64_t block = layout_block_at(node, offset);
            struct layout_member member = layout_member(node, block);
            at += node->displacements[block];
            offset -= node->offsets[block];
            end = node->offsets[block + 1] - node->offsets[block];
            stride = member.stride;
            node = member.child;
        }
    }
}
