/* What programs built for MPICH import besides MPI's functions. */
#include "abi/abi.h"

static int sentinels[3];

int *const MPI_UNWEIGHTED = &sentinels[0];
int *const MPI_WEIGHTS_EMPTY = &sentinels[1];
struct MPI_ABI_T_pvar_handle *const MPI_T_PVAR_ALL_HANDLES = (void *)&sentinels[2];

/* Mixed-language programs find these without linking the Fortran library. The loader picks one copy of each. */
EXPORTED MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
EXPORTED int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
EXPORTED MPI_Fint MPIR_fortran_true = 1, MPIR_fortran_false = 0;

int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *extra_state, void *value, void *copy, int *flag)
{
    (void)comm, (void)keyval, (void)extra_state;
    *(void **)copy = value;
    *flag = 1;
    return MPI_SUCCESS;
}
