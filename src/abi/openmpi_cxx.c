/* Symbols that the mpi.h of Open MPI 4 and older makes every C++ file import, even one that uses only the C API. */
#include "abi/abi.h"
#include "base/diagnostic.h"

#include <stdlib.h>

/* Each class of the C++ bindings is a table of virtual functions and a handle. */
struct cxx_object {
    const void *virtual_functions;
    union {
        MPI_Comm comm;
        MPI_Datatype datatype;
        MPI_Win win;
    };
};

EXPORTED struct cxx_object *cxx_comm_construct(struct cxx_object *self) __asm__("_ZN3MPI4CommC2Ev");
EXPORTED void cxx_datatype_free(struct cxx_object *self) __asm__("_ZN3MPI8Datatype4FreeEv");
EXPORTED void cxx_win_free(struct cxx_object *self) __asm__("_ZN3MPI3Win4FreeEv");
EXPORTED void ompi_op_set_cxx_callback(void);
EXPORTED void ompi_mpi_cxx_op_intercept(void) __attribute__((alias("ompi_op_set_cxx_callback")));

/* The class is abstract, so the derived constructor sets the table. On 32-bit ARM a constructor returns its object. */
struct cxx_object *cxx_comm_construct(struct cxx_object *self)
{
    self->comm = MPI_COMM_NULL;
    return self;
}

void cxx_datatype_free(struct cxx_object *self)
{
    PMPI_Type_free(&self->datatype);
}

void cxx_win_free(struct cxx_object *self)
{
    PMPI_Win_free(&self->win);
}

/* Only MPI::Op::Init comes here, and it has no result to carry an error. */
void ompi_op_set_cxx_callback(void)
{
    report("MPI::Op::Init is of the C++ bindings, which MPI 3.0 removed and Tutti lacks; use MPI_Op_create");
    abort();
}
