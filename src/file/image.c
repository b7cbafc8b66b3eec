/* A datatype as it lies in a file of another representation. Its recipe is followed again with elements of the file's
 * sizes, so that distances in extents scale and those in bytes do not, as the standard has it. */
#include "file/representation.h"

#include "base/lock.h"
#include "base/memory.h"
#include "datatype/construct.h"
#include "datatype/predefined.h"
#include "object/error.h"

#include <inttypes.h>

/* Takes a recipe's arguments in the order in which they were added. */
struct recipe_reader {
    const struct recipe *recipe;
    int64_t used[RECIPE_LISTS];
};

static struct numbers take_from(struct recipe_reader *reader, enum recipe_list list, int64_t count)
{
    reader->used[list] += count;
    return (struct numbers){count ? reader->recipe->lists[list] + reader->used[list] - count : NULL, sizeof(int64_t)};
}

static struct numbers take(struct recipe_reader *reader, enum recipe_list list, int64_t count)
{
    return take_from(reader, reader->recipe->wide ? RECIPE_LARGE_COUNTS : list, count);
}

static int64_t take_one(struct recipe_reader *reader, enum recipe_list list)
{
    return numbers_at(take(reader, list, 1), 0);
}

static int take_integer(struct recipe_reader *reader)
{
    return (int)numbers_at(take_from(reader, RECIPE_INTEGERS, 1), 0);
}

static int remake_subarray(struct recipe_reader *reader, struct datatype *old, struct datatype **image)
{
    int dimensions = take_integer(reader);
    struct numbers sizes = take(reader, RECIPE_INTEGERS, dimensions);
    struct numbers subsizes = take(reader, RECIPE_INTEGERS, dimensions);
    struct numbers starts = take(reader, RECIPE_INTEGERS, dimensions);
    return datatype_subarray(dimensions, sizes, subsizes, starts, take_integer(reader), old, image);
}

static int remake_darray(struct recipe_reader *reader, struct datatype *old, struct datatype **image)
{
    int size = take_integer(reader), rank = take_integer(reader), dimensions = take_integer(reader);
    struct numbers sizes = take(reader, RECIPE_INTEGERS, dimensions);
    size_t each = (size_t)dimensions;
    int *lists = allocate(3 * each, sizeof *lists);
    for (size_t i = 0; i < 3 * each; i++)
        lists[i] = take_integer(reader);
    int error = datatype_darray(size, rank, dimensions, sizes, lists, lists + each, lists + 2 * each,
                                take_integer(reader), old, image);
    free(lists);
    return error;
}

static int remake_blocks(struct recipe_reader *reader, const MPI_Datatype *parts, struct datatype **image)
{
    int combiner = reader->recipe->combiner;
    enum recipe_list distances = recipe_distance_list(combiner);
    struct datatype *old = datatype_named(parts[0]);
    int64_t count = take_one(reader, RECIPE_INTEGERS);
    if (combiner == MPI_COMBINER_CONTIGUOUS)
        return datatype_contiguous(count, old, image, true);
    if (combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_STRUCT) {
        struct numbers lengths = take(reader, RECIPE_INTEGERS, count), places = take(reader, distances, count);
        return combiner == MPI_COMBINER_STRUCT ? datatype_struct(count, lengths, places, parts, image, true)
                                               : datatype_indexed(combiner, count, lengths, places, old, image, true);
    }
    int64_t length = take_one(reader, RECIPE_INTEGERS);
    if (combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_HVECTOR)
        return datatype_vector(combiner, count, length, take_one(reader, distances), old, image, true);
    return datatype_indexed_block(combiner, count, length, take(reader, distances, count), old, image, true);
}

/* Not inlined, so that each level of image_of takes little stack. */
static NOINLINE int remake(const struct recipe *recipe, const MPI_Datatype *parts, struct datatype **image)
{
    struct recipe_reader reader = {.recipe = recipe};
    struct datatype *old = datatype_named(parts[0]);
    if (recipe->combiner == MPI_COMBINER_DUP)
        return datatype_dup(old, image);
    if (recipe->combiner == MPI_COMBINER_SUBARRAY)
        return remake_subarray(&reader, old, image);
    if (recipe->combiner == MPI_COMBINER_DARRAY)
        return remake_darray(&reader, old, image);
    if (recipe->combiner != MPI_COMBINER_RESIZED)
        return remake_blocks(&reader, parts, image);
    int64_t lb = take_one(&reader, RECIPE_ADDRESSES);
    return datatype_resized(old, lb, take_one(&reader, RECIPE_ADDRESSES), image, true);
}

/* Adds what the program says that an element, or each of a pair, takes in the file. */
static int add_program_size(const struct representation *representation, const struct layout *node, int64_t *size)
{
    if (node->kind != LAYOUT_BASIC) {
        int error = add_program_size(representation, layout_member(node, 0).child, size);
        return error ? error : add_program_size(representation, layout_member(node, 1).child, size);
    }
    const struct predefined *element = predefined_element(node->element);
    MPI_Aint extent = 0;
    lock_release();
    int result = representation->extent(element->handle, &extent, representation->state);
    lock_acquire();
    if (result != MPI_SUCCESS || extent <= 0)
        return fail(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                    "for %s, the extent function of the representation \"%s\" returned %d and an extent of %" PRId64,
                    element->name, representation->name, result, (int64_t)extent);
    *size += extent;
    return MPI_SUCCESS;
}

static int image_of_element(const struct representation *representation, const struct datatype *type,
                            struct datatype **image)
{
    int64_t size = representation->extent ? 0 : type->shape.external_size;
    int error = size ? MPI_SUCCESS : add_program_size(representation, type->shape.layout, &size);
    return error ? error : datatype_contiguous(size, datatype_byte, image, true);
}

static int image_of(const struct representation *representation, struct datatype *type, int depth,
                    struct datatype **image)
{
    const struct recipe *recipe = type->recipe;
    bool is_leaf = !recipe || !recipe->type_count;
    if (!representation->converts || (is_leaf && !type->size)) {
        *image = object_retain(&type->object);
        return MPI_SUCCESS;
    }
    if (is_leaf)
        return image_of_element(representation, type, image);
    if (depth == NESTING_LIMIT)
        return file_fail_nesting("the datatype");
    MPI_Datatype *parts = allocate((size_t)recipe->type_count, sizeof(MPI_Datatype));
    int64_t made = 0;
    int error = MPI_SUCCESS;
    for (struct datatype *part;
         made < recipe->type_count && !(error = image_of(representation, recipe->types[made], depth + 1, &part));)
        parts[made++] = (MPI_Datatype)object_hand_out(&part->object);
    if (!error)
        error = remake(recipe, parts, image);
    while (made > 0)
        object_take_back(&datatype_named(parts[--made])->object);
    free(parts);
    return error;
}

int representation_image(const struct representation *representation, struct datatype *type, struct datatype **image)
{
    return image_of(representation, type, 0, image);
}

int representation_size(const struct representation *representation, struct datatype *type, int64_t *size)
{
    struct datatype *image;
    type = datatype_plain(type);
    *size = representation->converts ? type->shape.external_size : type->size;
    if (!representation->extent)
        return MPI_SUCCESS;
    int error = representation_image(representation, type, &image);
    if (error)
        return error;
    *size = image->size;
    object_release(&image->object);
    return MPI_SUCCESS;
}
