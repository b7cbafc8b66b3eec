/* The arguments that a derived datatype was made from, kept for MPI_Type_get_contents. */
#pragma once

#include "base/numbers.h"
#include "datatype/datatype.h"

/* The arrays that the arguments come back in. */
enum recipe_list { RECIPE_INTEGERS, RECIPE_ADDRESSES, RECIPE_LARGE_COUNTS, RECIPE_LISTS };

struct recipe {
    int combiner;
    bool wide; /* made by a _c call */
    int64_t *lists[RECIPE_LISTS];
    int64_t lengths[RECIPE_LISTS];
    struct recipe *next_to_free;
    int64_t type_count;
    struct datatype *types[]; /* each holds a reference */
};

/* Whether a constructor's strides and displacements count extents, not bytes. */
static inline bool combiner_counts_extents(int combiner)
{
    return combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
           combiner == MPI_COMBINER_INDEXED_BLOCK;
}

static inline enum recipe_list recipe_distance_list(int combiner)
{
    return combiner_counts_extents(combiner) ? RECIPE_INTEGERS : RECIPE_ADDRESSES;
}

/* The standard calls the types of MPI_Type_create_f90_... predefined, and forbids freeing them. */
static inline bool datatype_counts_as_predefined(const struct datatype *type)
{
    return !type->recipe || type->recipe->combiner == MPI_COMBINER_F90_INTEGER ||
           type->recipe->combiner == MPI_COMBINER_F90_REAL || type->recipe->combiner == MPI_COMBINER_F90_COMPLEX;
}

/* The caller fills in the types. */
struct recipe *recipe_create(int combiner, bool wide, int64_t type_count);
struct recipe *recipe_of_one_type(int combiner, bool wide, struct datatype *type);
void recipe_free(struct recipe *recipe);

/* Appends arguments that are `int` in both forms of the call. */
void recipe_add_integers(struct recipe *recipe, const int *values, int64_t count);

/* Append arguments that are large counts in the _c form, and go to `list` in the other. */
void recipe_add_array(struct recipe *recipe, enum recipe_list list, struct numbers values, int64_t count);
void recipe_add(struct recipe *recipe, enum recipe_list list, int64_t value);

int recipe_envelope(const struct datatype *type, int *integers, int *addresses, int *types, int *combiner);
void recipe_wide_envelope(const struct datatype *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                          int64_t *types, int *combiner);
int recipe_wide_contents(const struct datatype *type, int64_t max_integers, int64_t max_addresses,
                         int64_t max_large_counts, int64_t max_types, int *integers, MPI_Aint *addresses,
                         MPI_Count *large_counts, MPI_Datatype *types);
int recipe_contents(const struct datatype *type, int max_integers, int max_addresses, int max_types, int *integers,
                    MPI_Aint *addresses, MPI_Datatype *types);
