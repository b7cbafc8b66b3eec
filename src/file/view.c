/* Checking and setting views, and finding places through them. */
#include "file/view.h"

#include "datatype/construct.h"
#include "file/control.h"
#include "file/representation.h"
#include "file/shared_pointer.h"
#include "file/worker.h"
#include "object/error.h"

#include <inttypes.h>

struct view view_of_bytes(void)
{
    struct object *byte = &datatype_byte->object;
    return (struct view){.etype = object_retain(byte),
                         .filetype = object_retain(byte),
                         .tile = object_retain(byte),
                         .ascends = true,
                         .etype_size = 1,
                         .representation = &representation_native};
}

void view_release(const struct view *view)
{
    object_release(&view->etype->object);
    object_release(&view->filetype->object);
    if (view->tile)
        object_release(&view->tile->object);
}

/* Where the last block so far starts and ends, and what has been wrong with the order. */
struct order {
    int64_t start, end;
    bool overlaps, descends;
    bool is_too_deep; /* nested more deeply than NESTING_LIMIT */
};

/* Continues an order with `count` of a part, `stride` apart from `at` on. */
static void follow(struct order *order, struct order part, int64_t at, int64_t count, int64_t stride)
{
    order->descends |= part.descends || at < order->start || (count > 1 && stride < 0);
    order->overlaps |= part.overlaps || at < order->end || (count > 1 && stride < part.end);
    order->is_too_deep |= part.is_too_deep;
    order->start = at;
    order->end = at + (count - 1) * stride + part.end;
}

static struct order order_of(const struct layout *node, int depth)
{
    struct order order = {0}, part = {0};
    if (node->kind == LAYOUT_BASIC)
        return (struct order){.end = node->size};
    if (depth == NESTING_LIMIT)
        return (struct order){.is_too_deep = true};
    if (node->kind == LAYOUT_STRIDED) {
        follow(&order, order_of(node->child, depth + 1), 0, node->count, node->stride);
        return order;
    }
    const struct layout *known = NULL;
    for (int64_t i = 0; i < node->count; i++) {
        struct layout_member member = layout_member(node, i);
        if (i == 0 || member.child != known)
            part = order_of(member.child, depth + 1);
        known = member.child;
        int64_t count =
            node->kind == LAYOUT_LISTED ? 1 : (node->offsets[i + 1] - node->offsets[i]) / member.child->size;
        follow(&order, part, node->displacements[i], count, member.stride);
    }
    return order;
}

/* The error class is the one that other MPIs return. */
static int check_order(const struct file *file, const char *name, const struct datatype *type)
{
    if (!type->size)
        return MPI_SUCCESS;
    struct order order = order_of(type->shape.layout, 0);
    if (order.is_too_deep)
        return file_fail_nesting(name);
    if (type->true_lb < 0)
        return fail(MPI_ERR_IO, "%s has a displacement of %" PRId64 ", but none may be negative", name, type->true_lb);
    if (order.descends)
        return fail(
            MPI_ERR_IO,
            "the displacements of %s decrease; sort them, and reorder the data with the datatype of the buffer instead",
            name);
    if (order.overlaps && !(file->mode & MPI_MODE_RDONLY))
        return fail(MPI_ERR_IO, "parts of %s overlap or interleave, which only MPI_MODE_RDONLY allows", name);
    return MPI_SUCCESS;
}

static int check_types(const struct file *file, struct view *view)
{
    const struct datatype *tile = view->tile, *filetype = view->filetype;
    int error = check_order(file, "etype", view->etype);
    view->ascends = true;
    if (error || !filetype->size || (error = check_order(file, "filetype", filetype)))
        return error;
    if (!view->etype->size || filetype->size % view->etype->size)
        return fail(MPI_ERR_TYPE, "filetype has %" PRId64 " bytes, so it is not made of etypes, which have %" PRId64,
                    filetype->size, view->etype->size);
    if (tile->true_lb < 0 || tile->extent <= 0)
        return fail(MPI_ERR_TYPE,
                    "in the file, filetype has data from byte %" PRId64 " and an extent of %" PRId64
                    ", but the first must not be negative and the second must be positive",
                    tile->true_lb, tile->extent);
    struct order order = order_of(tile->shape.layout, 0);
    view->ascends = !order.is_too_deep && !order.overlaps && tile->extent >= order.end;
    return MPI_SUCCESS;
}

static int find_displacement(struct file *file, int64_t *displacement)
{
    if (*displacement != MPI_DISPLACEMENT_CURRENT || !(file->mode & MPI_MODE_SEQUENTIAL)) {
        if (*displacement < 0)
            return fail(MPI_ERR_ARG, "disp is %" PRId64 ", but must not be negative", *displacement);
        if (file->mode & MPI_MODE_SEQUENTIAL)
            return fail(MPI_ERR_ARG, "with MPI_MODE_SEQUENTIAL, disp must be MPI_DISPLACEMENT_CURRENT");
        return MPI_SUCCESS;
    }
    MPI_Offset position, place = 0;
    int error = shared_pointer_get(file, &position);
    if (!error)
        error = view_byte_offset(file, position, &place);
    *displacement = place;
    return error;
}

static int complete(struct file *file, struct view *view, const char *representation)
{
    int error = file_check_no_split(file);
    if (error || (error = find_displacement(file, &view->displacement)) ||
        (error = representation_find(representation, &view->representation)) ||
        (error = representation_size(view->representation, view->etype, &view->etype_size)) ||
        (error = representation_image(view->representation, view->filetype, &view->tile)))
        return error;
    view->etype_size = max64(view->etype_size, 1); /* an empty view may have an empty etype */
    return check_types(file, view);
}

/* Collective. Where no view has holes, each rank has one range, and there is nothing to gain from gathering. */
static int agree_on_gathering(struct file *file, const struct view *view)
{
    enum { HAS_HOLES = 1, STAYS_ALONE = 2 };
    int any = (view->tile->size && !view->tile->dense ? HAS_HOLES : 0) |
              (view->representation->converts || !view->ascends ? STAYS_ALONE : 0);
    int error = collective_allreduce(MPI_IN_PLACE, &any, 1, datatype_named(MPI_INT), op_named(MPI_BOR), file->comm,
                                     FORM_BLOCKING, NULL);
    file->may_gather = !error && any == HAS_HOLES && file->comm->size > 1;
    return error;
}

int view_set(struct file *file, int64_t displacement, struct datatype *etype, struct datatype *filetype,
             const char *representation, const struct info *info)
{
    struct view view = {.displacement = displacement,
                        .etype = object_retain(&etype->object),
                        .filetype = object_retain(&filetype->object)};
    worker_await_all(file);
    /* The shared pointer is read only once all ranks have stopped moving it. */
    int error = file->mode & MPI_MODE_SEQUENTIAL ? file_agree(file, MPI_SUCCESS) : MPI_SUCCESS;
    if (!error)
        error = file_agree(file, complete(file, &view, representation));
    if (!error)
        error = file_agree(file, shared_pointer_set(file, 0));
    if (!error)
        error = agree_on_gathering(file, &view);
    view_release(error ? &view : &file->view);
    if (error)
        return error;
    file->view = view;
    file->position = 0;
    return file_set_hints(file, info);
}

static int copy_for_program(struct datatype *type, struct datatype **copy)
{
    if (type->recipe && (type->recipe->type_count || !type->size))
        return datatype_dup(type, copy);
    *copy = object_retain(&type->object);
    return MPI_SUCCESS;
}

int view_get(const struct file *file, MPI_Offset *displacement, struct datatype **etype, struct datatype **filetype,
             char *representation)
{
    const struct view *view = &file->view;
    *displacement = view->displacement;
    memcpy(representation, view->representation->name, strlen(view->representation->name) + 1);
    int error = copy_for_program(view->etype, etype);
    if (!error && (error = copy_for_program(view->filetype, filetype)))
        object_release(&(*etype)->object);
    return error;
}

int view_type_extent(const struct file *file, struct datatype *type, int64_t *extent)
{
    struct datatype *image;
    int error = representation_image(file->view.representation, type, &image);
    if (error)
        return error;
    *extent = image->extent;
    object_release(&image->object);
    return MPI_SUCCESS;
}

int view_check_range(const struct view *view, int64_t position, int64_t bytes)
{
    const struct datatype *tile = view->tile;
    if (position < 0)
        return fail(MPI_ERR_ARG, "offset is %" PRId64 ", but must not be negative", position);
    struct builder builder = {0};
    int64_t end = checked_sum(&builder, checked_product(&builder, position, view->etype_size), bytes);
    if (tile->size) {
        int64_t last_tile = checked_product(&builder, end / tile->size, tile->extent);
        checked_sum(&builder, checked_sum(&builder, last_tile, tile->shape.true_ub), view->displacement);
    }
    if (builder.overflow)
        return fail(MPI_ERR_ARG, "%" PRId64 " bytes at offset %" PRId64 " would lie past byte 2^63 - 1 of the file",
                    bytes, position);
    return MPI_SUCCESS;
}

int view_byte_offset(const struct file *file, int64_t position, MPI_Offset *place)
{
    const struct view *view = &file->view;
    int error = view_check_range(view, position, 0);
    if (!error)
        *place = view->tile->size ? view_runs_at(view, position * view->etype_size, 1).at : view->displacement;
    return error;
}

/* How many bytes of the view's stream come before the first that lies at or after this place in the file. */
static int64_t view_bytes_before(const struct view *view, int64_t place)
{
    const struct datatype *tile = view->tile;
    int64_t distance = place - view->displacement;
    if (!tile->size || distance <= tile->true_lb)
        return 0;
    /* The answer lies in the last tile that starts before the place. */
    int64_t low = (distance - tile->true_lb - 1) / tile->extent * tile->size, high = low + tile->size;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (view_runs_at(view, middle, 1).at < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int view_seek(const struct file *file, int64_t offset, int whence, int64_t *position)
{
    int64_t origin = whence == MPI_SEEK_CUR ? *position : 0, size, goal;
    int error = file_check_random_access(file);
    if (error)
        return error;
    if (whence == MPI_SEEK_END) {
        worker_await_queue(file);
        if ((error = file_get_size(file, &size)))
            return error;
        origin = (view_bytes_before(&file->view, size) + file->view.etype_size - 1) / file->view.etype_size;
    } else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR) {
        return fail(MPI_ERR_ARG, "whence is %d, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
    }
    if (__builtin_add_overflow(origin, offset, &goal) || goal < 0)
        return fail(MPI_ERR_ARG, "an offset of %" PRId64 " from position %" PRId64 " leaves the view", offset, origin);
    *position = goal;
    return MPI_SUCCESS;
}

static int seek_shared_alone(struct file *file, int64_t offset, int whence)
{
    int64_t position;
    int error = shared_pointer_advance(file, 0, &position);
    if (error || (error = view_seek(file, offset, whence, &position)))
        return error;
    return shared_pointer_set(file, position);
}

int view_seek_shared(struct file *file, int64_t offset, int whence)
{
    int error = file_agree(file, MPI_SUCCESS);
    return error ? error
                 : file_agree(file, file->comm->rank == 0 ? seek_shared_alone(file, offset, whence) : MPI_SUCCESS);
}
