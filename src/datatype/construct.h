/* The datatype constructors. `wide` is true for a _c form, which MPI_Type_get_contents must report. */
#pragma once

#include "datatype/recipe.h"

/* Gives `wide` in an entry point, from a parameter that the _c form widens from `int`. */
#define IS_WIDE(parameter) (sizeof(parameter) > sizeof(int))

/* Makes a type, which takes over the recipe and the builder's nodes. After an overflow it frees them and fails. */
int datatype_create(struct builder *builder, const struct shape *shape, struct recipe *recipe, struct datatype **type);

int datatype_commit(const MPI_Datatype *handle);
int datatype_free(struct datatype *type);

int datatype_dup(struct datatype *old, struct datatype **type);
int datatype_resized(struct datatype *old, int64_t lb, int64_t extent, struct datatype **type, bool wide);
int datatype_contiguous(int64_t count, struct datatype *old, struct datatype **type, bool wide);

/* The combiner tells whether strides and displacements count bytes or extents. */
int datatype_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct datatype *old,
                    struct datatype **type, bool wide);
int datatype_indexed(int combiner, int64_t count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **type, bool wide);
int datatype_indexed_block(int combiner, int64_t count, int64_t length, struct numbers displacements,
                           struct datatype *old, struct datatype **type, bool wide);
int datatype_struct(int64_t count, struct numbers lengths, struct numbers displacements, const MPI_Datatype *handles,
                    struct datatype **type, bool wide);

int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes, struct numbers starts, int order,
                      struct datatype *old, struct datatype **type);
int datatype_darray(int size, int rank, int dimensions, struct numbers sizes, const int *distributions,
                    const int *arguments, const int *grid, int order, struct datatype *old, struct datatype **type);
