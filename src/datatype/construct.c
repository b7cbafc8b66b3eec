/* Making, committing and freeing datatypes, and the constructors that take blocks and strides. */
#include "datatype/construct.h"

#include "datatype/device.h"
#include "object/attribute.h"
#include "object/error.h"

static void destroy(struct object *object)
{
    struct datatype *type = (struct datatype *)object;
    if (datatype_is_twin(type)) {
        object_release(&type->plain->object);
        return;
    }
    datatype_drop_twins(type);
    layouts_free(type->own_layouts);
    recipe_free(type->recipe);
}

struct datatype *datatype_allocate(void)
{
    return object_create(OBJECT_DATATYPE, sizeof(struct datatype), destroy);
}

static bool has_addresses(const struct recipe *recipe)
{
    int combiner = recipe->combiner;
    bool has = combiner == MPI_COMBINER_STRUCT || combiner == MPI_COMBINER_HINDEXED ||
               combiner == MPI_COMBINER_HINDEXED_BLOCK || combiner == MPI_COMBINER_HVECTOR ||
               combiner == MPI_COMBINER_RESIZED;
    return has || (recipe->type_count && recipe->types[0]->has_addresses);
}

int datatype_create(struct builder *builder, const struct shape *shape, struct recipe *recipe, struct datatype **type)
{
    struct datatype *made = datatype_allocate();
    made->own_layouts = builder->owned;
    made->recipe = recipe;
    made->has_addresses = has_addresses(recipe);
    if (builder->overflow || !datatype_take_shape(made, shape)) {
        object_release(&made->object);
        fail(MPI_ERR_ARG, "the size or the bounds of the new datatype would be more than 2^63 - 1 bytes");
        return MPI_ERR_ARG;
    }
    *type = made;
    return MPI_SUCCESS;
}

/* The layout was merged as it was built, so nothing else is left to do. */
int datatype_commit(const MPI_Datatype *handle)
{
    struct datatype *type = datatype_named(*handle);
    if (!type)
        return bad_handle("datatype", OBJECT_DATATYPE, (uintptr_t)*handle);
    type->committed = true;
    return MPI_SUCCESS;
}

int datatype_free(struct datatype *type)
{
    if (datatype_counts_as_predefined(type))
        return fail(MPI_ERR_TYPE,
                    "datatype comes from MPI_Type_create_f90_..., so it is predefined and cannot be freed");
    int error = type->object.handles - type->loans == 1 ? attributes_delete_all(&type->object) : MPI_SUCCESS;
    /* Only now, since a callback may have made a twin, and a call by another handle may have borrowed one. */
    if (type->object.handles == 1)
        datatype_drop_twins(type);
    return error;
}

int datatype_dup(struct datatype *old, struct datatype **type)
{
    int error =
        datatype_create(&(struct builder){0}, &old->shape, recipe_of_one_type(MPI_COMBINER_DUP, false, old), type);
    if (error)
        return error;
    (*type)->committed = old->committed;
    error = attributes_copy(&old->object, &(*type)->object);
    if (error)
        object_release(&(*type)->object);
    return error;
}

int datatype_resized(struct datatype *old, int64_t lb, int64_t extent, struct datatype **type, bool wide)
{
    struct recipe *recipe = recipe_of_one_type(MPI_COMBINER_RESIZED, wide, old);
    recipe_add(recipe, RECIPE_ADDRESSES, lb);
    recipe_add(recipe, RECIPE_ADDRESSES, extent);
    struct builder builder = {0};
    struct shape shape = shape_resize(&builder, &old->shape, lb, extent);
    return datatype_create(&builder, &shape, recipe, type);
}

int datatype_contiguous(int64_t count, struct datatype *old, struct datatype **type, bool wide)
{
    struct recipe *recipe = recipe_of_one_type(MPI_COMBINER_CONTIGUOUS, wide, old);
    recipe_add(recipe, RECIPE_INTEGERS, count);
    struct builder builder = {0};
    struct shape shape = shape_repeat(&builder, &old->shape, count, old->extent);
    return datatype_create(&builder, &shape, recipe, type);
}

static int64_t distance_bytes(struct builder *builder, int combiner, int64_t distance, const struct datatype *old)
{
    return combiner_counts_extents(combiner) ? checked_product(builder, distance, old->extent) : distance;
}

int datatype_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct datatype *old,
                    struct datatype **type, bool wide)
{
    struct recipe *recipe = recipe_of_one_type(combiner, wide, old);
    recipe_add(recipe, RECIPE_INTEGERS, count);
    recipe_add(recipe, RECIPE_INTEGERS, length);
    recipe_add(recipe, recipe_distance_list(combiner), stride);
    struct builder builder = {0};
    struct shape shape = shape_repeat(&builder, &old->shape, count ? length : 0, old->extent);
    shape = shape_repeat(&builder, &shape, count, count > 1 ? distance_bytes(&builder, combiner, stride, old) : 0);
    return datatype_create(&builder, &shape, recipe, type);
}

/* Records and joins the blocks. `one_length` and a recipe of one type each stand for all blocks. */
static int create_from_blocks(struct recipe *recipe, int64_t count, struct numbers lengths, bool one_length,
                              struct numbers displacements, struct datatype **type)
{
    recipe_add(recipe, RECIPE_INTEGERS, count);
    recipe_add_array(recipe, RECIPE_INTEGERS, lengths, one_length ? 1 : count);
    recipe_add_array(recipe, recipe_distance_list(recipe->combiner), displacements, count);
    struct builder builder = {0};
    struct block_list list = block_list_begin(&builder, count);
    for (int64_t i = 0; i < count; i++) {
        const struct datatype *old = recipe->types[recipe->type_count > 1 ? i : 0];
        int64_t length = numbers_at(lengths, one_length ? 0 : i);
        if (length)
            block_list_add(&list, &old->shape, length, old->extent,
                           distance_bytes(&builder, recipe->combiner, numbers_at(displacements, i), old));
    }
    struct shape shape = block_list_end(&list);
    return datatype_create(&builder, &shape, recipe, type);
}

int datatype_indexed(int combiner, int64_t count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **type, bool wide)
{
    return create_from_blocks(recipe_of_one_type(combiner, wide, old), count, lengths, false, displacements, type);
}

int datatype_indexed_block(int combiner, int64_t count, int64_t length, struct numbers displacements,
                           struct datatype *old, struct datatype **type, bool wide)
{
    struct numbers lengths = {&length, sizeof length};
    return create_from_blocks(recipe_of_one_type(combiner, wide, old), count, lengths, true, displacements, type);
}

int datatype_struct(int64_t count, struct numbers lengths, struct numbers displacements, const MPI_Datatype *handles,
                    struct datatype **type, bool wide)
{
    struct recipe *recipe = recipe_create(MPI_COMBINER_STRUCT, wide, count);
    for (int64_t i = 0; i < count; i++)
        recipe->types[i] = object_retain(object_find(OBJECT_DATATYPE, (uintptr_t)handles[i]));
    return create_from_blocks(recipe, count, lengths, false, displacements, type);
}
