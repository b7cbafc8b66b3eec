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

/* The datatypes that Fortran programs choose by size, precision and range. */
int datatype_match_size(int type_class, int size, struct datatype **type);

/* The same arguments always give the same type. An integer has the precision MPI_UNDEFINED. */
int datatype_f90(int combiner, int precision, int range, struct datatype **type);

/* For a Fortran handle. All are 0 unless it names a committed type. `is_dense` means that an array of the type is its
 * own packed form. */
void datatype_measure(int handle, MPI_Count *bytes, MPI_Count *extent, int *is_dense);
