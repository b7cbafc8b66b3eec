/* Translates a darray's block sizes, as api/abi/darray.h does for C. */
#include "bindings/fortran/dargs.h"

#if ABI_IS_STANDARD
_Thread_local bool fortran_is_from_own_module;

const int *fortran_dargs(struct fortran_call *call, const int *dargs, int count)
{
    int *passed = fortran_scratch(call, count, sizeof *passed);
    for (int i = 0; i < count; i++)
        passed[i] = dargs[i] == MPI_DISTRIBUTE_DFLT_DARG ? TUTTI_DARG_19 : dargs[i];
    return passed;
}

void fortran_contents_return(int datatype, int *integers)
{
    MPI_Count count, other;
    int combiner;
    PMPI_Type_get_envelope_c(HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL), &count, &other, &other, &other, &combiner);
    if (combiner != MPI_COMBINER_DARRAY)
        return;
    int dimensions = integers[2], *grid = integers + count - 1 - dimensions;
    for (int *darg = grid - dimensions; darg < grid; darg++)
        if (*darg == MPI_DISTRIBUTE_DFLT_DARG || *darg == TUTTI_DARG_19)
            *darg = *darg == TUTTI_DARG_19 ? MPI_DISTRIBUTE_DFLT_DARG : TUTTI_DARG_DEFAULT;
}
#endif
