/* The datatypes that Fortran programs choose by size, precision and range. */
#pragma once

#include "datatype/datatype.h"

int datatype_match_size(int type_class, int size, struct datatype **type);

/* The same arguments always give the same type. An integer has the precision MPI_UNDEFINED. */
int datatype_f90(int combiner, int precision, int range, struct datatype **type);

/* For a Fortran handle. All are 0 unless it names a committed type. `is_dense` means that an array of the type is its
 * own packed form. */
void datatype_measure(int handle, MPI_Count *bytes, MPI_Count *extent, int *is_dense);
