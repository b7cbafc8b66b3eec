/* Records constructors' arguments, and gives them back. */
#include "datatype/recipe.h"

#include "base/memory.h"
#include "object/error.h"
#include "object/origin.h"

#include <inttypes.h>
#include <limits.h>

static const struct recipe named = {.combiner = MPI_COMBINER_NAMED};

struct recipe *recipe_create(int combiner, bool wide, int64_t type_count)
{
    struct recipe *recipe = allocate(1, sizeof *recipe + type_count * sizeof(struct datatype *));
    *recipe = (struct recipe){.combiner = combiner, .wide = wide, .type_count = type_count};
    return recipe;
}

struct recipe *recipe_of_one_type(int combiner, bool wide, struct datatype *type)
{
    struct recipe *recipe = recipe_create(combiner, wide, 1);
    recipe->types[0] = object_retain(&type->object);
    return recipe;
}

/* Releasing a type may free its recipe in turn. That one is queued, so that a long chain needs no deep stack. */
void recipe_free(struct recipe *recipe)
{
    static struct recipe *queue;
    static bool freeing;
    recipe->next_to_free = queue;
    queue = recipe;
    if (freeing)
        return;
    for (freeing = true; (recipe = queue); free(recipe)) {
        queue = recipe->next_to_free;
        for (int64_t i = 0; i < recipe->type_count; i++)
            object_release(&recipe->types[i]->object);
        for (int list = 0; list < RECIPE_LISTS; list++)
            free(recipe->lists[list]);
    }
    freeing = false;
}

static void append(struct recipe *recipe, enum recipe_list list, struct numbers values, int64_t count)
{
    recipe->lists[list] = reallocate(recipe->lists[list], recipe->lengths[list] + count, sizeof(int64_t));
    for (int64_t i = 0; i < count; i++)
        recipe->lists[list][recipe->lengths[list]++] = numbers_at(values, i);
}

void recipe_add_integers(struct recipe *recipe, const int *values, int64_t count)
{
    append(recipe, RECIPE_INTEGERS, (struct numbers){values, sizeof *values}, count);
}

void recipe_add_array(struct recipe *recipe, enum recipe_list list, struct numbers values, int64_t count)
{
    append(recipe, recipe->wide ? RECIPE_LARGE_COUNTS : list, values, count);
}

void recipe_add(struct recipe *recipe, enum recipe_list list, int64_t value)
{
    recipe_add_array(recipe, list, (struct numbers){&value, sizeof value}, 1);
}

void recipe_wide_envelope(const struct datatype *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                          int64_t *types, int *combiner)
{
    const struct recipe *recipe = type->recipe ? type->recipe : &named;
    *integers = recipe->lengths[RECIPE_INTEGERS];
    *addresses = recipe->lengths[RECIPE_ADDRESSES];
    *large_counts = recipe->lengths[RECIPE_LARGE_COUNTS];
    *types = recipe->type_count;
    *combiner = recipe->combiner;
}

int recipe_envelope(const struct datatype *type, int *integers, int *addresses, int *types, int *combiner)
{
    const struct recipe *recipe = type->recipe ? type->recipe : &named;
    if (recipe->wide || recipe->lengths[RECIPE_INTEGERS] > INT_MAX)
        return fail(MPI_ERR_TYPE, "the datatype was made with large counts; call MPI_Type_get_envelope_c");
    *integers = (int)recipe->lengths[RECIPE_INTEGERS];
    *addresses = (int)recipe->lengths[RECIPE_ADDRESSES];
    *types = (int)recipe->type_count;
    *combiner = recipe->combiner;
    return MPI_SUCCESS;
}

static int check_room(const char *what, const void *array, int64_t room, int64_t needed)
{
    if (needed > room)
        fail(MPI_ERR_ARG, "max_%s is %" PRId64 ", but the datatype has %" PRId64, what, room, needed);
    else if (!needed || array)
        return MPI_SUCCESS;
    else
        fail(MPI_ERR_ARG, "array_of_%s is a null pointer", what);
    return MPI_ERR_ARG;
}

int recipe_wide_contents(const struct datatype *type, int64_t max_integers, int64_t max_addresses,
                         int64_t max_large_counts, int64_t max_types, int *integers, MPI_Aint *addresses,
                         MPI_Count *large_counts, MPI_Datatype *types)
{
    const struct recipe *recipe = type->recipe;
    if (!recipe)
        return fail(MPI_ERR_TYPE, "the datatype is predefined, so it has no contents");
    const int64_t *lengths = recipe->lengths;
    if (check_room("integers", integers, max_integers, lengths[RECIPE_INTEGERS]) ||
        check_room("addresses", addresses, max_addresses, lengths[RECIPE_ADDRESSES]) ||
        check_room("large_counts", large_counts, max_large_counts, lengths[RECIPE_LARGE_COUNTS]) ||
        check_room("datatypes", types, max_types, recipe->type_count))
        return MPI_ERR_ARG;

    for (int64_t i = 0; i < lengths[RECIPE_INTEGERS]; i++)
        integers[i] = (int)recipe->lists[RECIPE_INTEGERS][i];
    for (int64_t i = 0; i < lengths[RECIPE_ADDRESSES]; i++)
        addresses[i] = (MPI_Aint)recipe->lists[RECIPE_ADDRESSES][i];
    for (int64_t i = 0; i < lengths[RECIPE_LARGE_COUNTS]; i++)
        large_counts[i] = recipe->lists[RECIPE_LARGE_COUNTS][i];
    for (int64_t i = 0; i < recipe->type_count; i++) {
        struct object *part = &recipe->types[i]->object;
        types[i] = (MPI_Datatype)(part->predefined ? part->handle : object_hand_out(object_retain(part)));
        if (origins_are_kept() && !datatype_counts_as_predefined(recipe->types[i]))
            origin_add(part, &types[i], 0);
    }
    return MPI_SUCCESS;
}

int recipe_contents(const struct datatype *type, int max_integers, int max_addresses, int max_types, int *integers,
                    MPI_Aint *addresses, MPI_Datatype *types)
{
    if (type->recipe && type->recipe->wide)
        return fail(MPI_ERR_TYPE, "the datatype was made with large counts; call MPI_Type_get_contents_c");
    return recipe_wide_contents(type, max_integers, max_addresses, 0, max_types, integers, addresses, NULL, types);
}
