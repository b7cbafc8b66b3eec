/* Derives a datatype's sizes and bounds from its shape. */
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
    checked_sum(&builder, type->lb, type->extent);
    return !builder.overflow;
}
