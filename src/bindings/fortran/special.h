/* The functions that api/fortran/overrides.api names. Those that take `in_c` call it: an MPI_ or PMPI_ function. */
#pragma once

#include "object/attribute.h"

#include <hooks.h>

/* Each takes the result of the C call that has made an object, whose callbacks are then called as Fortran's. */
static inline int fortran_keyval(int error, const int *keyval, enum language language)
{
    return error ? error : tutti_Keyval_set_language(*keyval, language);
}

static inline int fortran_op(int error, const MPI_Op *op)
{
    return error ? error : tutti_Op_set_fortran(*op);
}

static inline int fortran_errhandler(int error, const MPI_Errhandler *errhandler)
{
    return error ? error : tutti_Errhandler_set_fortran(*errhandler);
}

int fortran_info_get_string(__typeof__(MPI_Info_get_string) *in_c, MPI_Info info, const char *key, int *length,
                            char *value, int *found);
int fortran_session_get_nth_pset(__typeof__(MPI_Session_get_nth_pset) *in_c, MPI_Session session, MPI_Info info, int n,
                                 int *length, char *name);

/* It has to exist, so that the compiler takes the buffer for changed. */
static inline void fortran_sync_register(void *buffer UNUSED)
{
}

int fortran_spawn(__typeof__(MPI_Comm_spawn) *in_c, const char *command, const char *argv, size_t argv_length,
                  int count, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *children, int *codes);
int fortran_spawn_multiple(__typeof__(MPI_Comm_spawn_multiple) *in_c, int count, const char *commands,
                           size_t command_length, const char *argvs, size_t argv_length, const int *counts,
                           const int *infos, int root, MPI_Comm comm, MPI_Comm *children, int *codes);

int fortran_grequest_start(__typeof__(MPI_Grequest_start) *in_c, void *query, void *release, void *cancel,
                           MPI_Aint *state, MPI_Request *request);
/* One of `narrow` and `wide` is null. */
int fortran_register_datarep(__typeof__(MPI_Register_datarep) *narrow, __typeof__(MPI_Register_datarep_c) *wide,
                             const char *name, void *read, void *write, void *extent, MPI_Aint state);
