/* What programs built for Open MPI import besides MPI's functions. */
#include "abi/abi.h"

/* Executables hold copies of the placeholders (copy relocations), so their sizes are part of the ABI. */
#define KIND(kind, number, bytes)                    \
    enum { FIRST_##kind = (number)*SLOTS_PER_KIND }; \
    struct MPI_ABI_##kind {                          \
        size_t slot;                                 \
        char unused[(bytes) - sizeof(size_t)];       \
    }

KIND(Comm, 1, 512);
KIND(Datatype, 2, 512);
KIND(Errhandler, 3, 1024);
KIND(File, 4, 1536);
KIND(Group, 5, 256);
KIND(Info, 6, 256);
KIND(Message, 7, 256);
KIND(Op, 8, 2048);
KIND(Request, 9, 256);
KIND(Session, 10, 512);
KIND(Win, 11, 512);

/* With an initializer they would take 80 KB of the file. */
#define PLACEHOLDER(kind, symbol, integer) struct MPI_ABI_##kind symbol;
#include "placeholders.h"
#undef PLACEHOLDER

const void *const placeholders[PLACEHOLDER_SLOTS] = {
#define PLACEHOLDER(kind, symbol, integer) [FIRST_##kind + (integer)] = &(symbol),
#include "placeholders.h"
};

uintptr_t lowest_placeholder = UINTPTR_MAX;

/* Before the constructors that register the predefined objects. */
__attribute__((constructor(101))) static void number_placeholders(void)
{
    for (size_t slot = 0; slot < PLACEHOLDER_SLOTS; slot++) {
        size_t *first_word = (size_t *)placeholders[slot];
        if (first_word && !*first_word) /* or else it is that of a real Open MPI */
            *first_word = slot;
        if (first_word && (uintptr_t)first_word < lowest_placeholder)
            lowest_placeholder = (uintptr_t)first_word;
    }
}

/* Datatypes beyond the standard. A program that names one loads, and gets MPI_ERR_TYPE if it uses it. */
EXPORTED struct MPI_ABI_Datatype ompi_mpi_2cplex, ompi_mpi_2dblcplex, ompi_mpi_c_complex, ompi_mpi_ldblcplex,
    ompi_mpi_unavailable;

/* Mixed-language programs find these common blocks without the Fortran library. The loader picks one copy. */
__attribute__((aligned(16))) EXPORTED int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_unweighted_,
    mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_, mpi_fortran_status_ignore_[MPI_F_STATUS_SIZE],
    mpi_fortran_statuses_ignore_[MPI_F_STATUS_SIZE];
__attribute__((aligned(16))) EXPORTED char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

#define CALLBACKS(prefix, Handle)                                                                                    \
    int prefix##NULL_COPY_FN(Handle object UNUSED, int key UNUSED, void *state UNUSED, void *value UNUSED,           \
                             void *copy UNUSED, int *flag)                                                           \
    {                                                                                                                \
        *flag = 0;                                                                                                   \
        return MPI_SUCCESS;                                                                                          \
    }                                                                                                                \
    int prefix##DUP_FN(Handle object UNUSED, int key UNUSED, void *state UNUSED, void *value, void *copy, int *flag) \
    {                                                                                                                \
        *(void **)copy = value;                                                                                      \
        *flag = 1;                                                                                                   \
        return MPI_SUCCESS;                                                                                          \
    }                                                                                                                \
    int prefix##NULL_DELETE_FN(Handle object UNUSED, int key UNUSED, void *value UNUSED, void *state UNUSED)         \
    {                                                                                                                \
        return MPI_SUCCESS;                                                                                          \
    }

CALLBACKS(OMPI_C_MPI_, MPI_Comm)
CALLBACKS(OMPI_C_MPI_COMM_, MPI_Comm)
CALLBACKS(OMPI_C_MPI_TYPE_, MPI_Datatype)
CALLBACKS(OMPI_C_MPI_WIN_, MPI_Win)
