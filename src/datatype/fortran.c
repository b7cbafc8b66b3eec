/* Finds the predefined type behind each of gfortran's kinds. */
#include "base/memory.h"
#include "datatype/construct.h"
#include "object/error.h"

#include <float.h>
#include <search.h>

static const struct sized {
    int type_class;
    MPI_Datatype handles[5];
} sized[] = {
    {MPI_TYPECLASS_INTEGER, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16}},
    {MPI_TYPECLASS_REAL, {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16, MPI_DATATYPE_NULL}},
    {MPI_TYPECLASS_COMPLEX, {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32, MPI_DATATYPE_NULL}},
#ifdef MPIX_TYPECLASS_LOGICAL
    {MPIX_TYPECLASS_LOGICAL, {MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16}},
#endif
};

int datatype_match_size(int type_class, int size, struct datatype **type)
{
    for (const struct sized *row = sized; row < sized + COUNT_OF(sized); row++) {
        if (row->type_class != type_class)
            continue;
        for (size_t i = 0; i < COUNT_OF(row->handles); i++)
            if ((*type = datatype_named(row->handles[i])) && (*type)->size == size)
                return MPI_SUCCESS;
        return fail(MPI_ERR_ARG, "size is %d, but no type of that class has this many bytes", size);
    }
    return fail(MPI_ERR_ARG, "typeclass is %d, but must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX", type_class);
}

/* In the order in which selected_int_kind and selected_real_kind try them. */
static const struct {
    int combiner, precision, range;
    MPI_Datatype handle;
} kinds[] = {
    {MPI_COMBINER_F90_INTEGER, 0, 2, MPI_INTEGER1},
    {MPI_COMBINER_F90_INTEGER, 0, 4, MPI_INTEGER2},
    {MPI_COMBINER_F90_INTEGER, 0, 9, MPI_INTEGER4},
    {MPI_COMBINER_F90_INTEGER, 0, 18, MPI_INTEGER8},
    {MPI_COMBINER_F90_INTEGER, 0, 38, MPI_INTEGER16},
    {MPI_COMBINER_F90_REAL, FLT_DIG, -FLT_MIN_10_EXP, MPI_REAL4},
    {MPI_COMBINER_F90_REAL, DBL_DIG, -DBL_MIN_10_EXP, MPI_REAL8},
    {MPI_COMBINER_F90_REAL, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE},
    {MPI_COMBINER_F90_REAL, 33, 4931, MPI_REAL16},
    {MPI_COMBINER_F90_COMPLEX, FLT_DIG, -FLT_MIN_10_EXP, MPI_COMPLEX8},
    {MPI_COMBINER_F90_COMPLEX, DBL_DIG, -DBL_MIN_10_EXP, MPI_COMPLEX16},
    {MPI_COMBINER_F90_COMPLEX, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_C_LONG_DOUBLE_COMPLEX},
    {MPI_COMBINER_F90_COMPLEX, 33, 4931, MPI_COMPLEX32},
};

struct selected_kind {
    int arguments[3]; /* combiner, precision and range */
    struct datatype *type;
};

/* A search tree of the types made so far. */
static void *selections;

static int compare_selections(const void *one, const void *other)
{
    return memcmp(one, other, sizeof((struct selected_kind){0}).arguments);
}

__attribute__((destructor)) static void free_selections(void)
{
    tdestroy(selections, free);
}

static int select_kind(struct selected_kind wanted, const struct datatype *kind, struct datatype **type)
{
    struct selected_kind **known = tfind(&wanted, &selections, compare_selections);
    if (known) {
        *type = object_retain(&(*known)->type->object);
        return MPI_SUCCESS;
    }
    int combiner = wanted.arguments[0], count = combiner == MPI_COMBINER_F90_INTEGER ? 1 : 2;
    struct recipe *recipe = recipe_create(combiner, false, 0);
    recipe_add_integers(recipe, wanted.arguments + COUNT_OF(wanted.arguments) - count, count);
    int error = datatype_create(&(struct builder){0}, &kind->shape, recipe, type);
    if (error)
        return error;
    wanted.type = *type;
    wanted.type->committed = true;
    struct selected_kind *kept = duplicate(&wanted, 1, sizeof wanted);
    if (!tsearch(kept, &selections, compare_selections))
        free(kept);
    return MPI_SUCCESS;
}

int datatype_f90(int combiner, int precision, int range, struct datatype **type)
{
    bool is_integer = combiner == MPI_COMBINER_F90_INTEGER;
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG,
                    is_integer ? "r must not be MPI_UNDEFINED" : "only one of p and r may be MPI_UNDEFINED");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].combiner == combiner && precision <= kinds[i].precision && range <= kinds[i].range)
            return select_kind((struct selected_kind){{combiner, precision, range}, NULL},
                               datatype_named(kinds[i].handle), type);
    if (is_integer)
        return fail(MPI_ERR_ARG, "r is %d, but no integer type has that many decimal digits", range);
    return fail(MPI_ERR_ARG, "p is %d and r is %d, but no floating-point type has that precision and range", precision,
                range);
}

void datatype_measure(int handle, MPI_Count *bytes, MPI_Count *extent, int *is_dense)
{
    const struct datatype *type =
        object_find(OBJECT_DATATYPE, abi_handle_from_int(handle, (uintptr_t)MPI_DATATYPE_NULL));
    bool is_usable = type && type->committed;
    *bytes = is_usable ? type->size : 0;
    *extent = is_usable ? type->extent : 0;
    *is_dense = is_usable && type->dense && type->true_lb == 0;
}
