/* Fortran's predefined callbacks, and the callbacks that C can reach through their extra state. */
#include "base/memory.h"
#include "bindings/fortran/call.h"
#include "bindings/fortran/special.h"

/* Exports `function` under the names that programs have for it, the last being that of MPICH's module. */
#define EXPORT_AS(function, name)                                                          \
    extern __typeof__(function) mpi_##name##_ EXPORTED __attribute__((alias(#function)));  \
    extern __typeof__(function) mpi_##name##__ EXPORTED __attribute__((alias(#function))); \
    extern __typeof__(function) __mpi_f08_callbacks_MOD_mpi_##name EXPORTED __attribute__((alias(#function)))

static void copy_nothing(int *object UNUSED, int *key UNUSED, void *state UNUSED, void *value UNUSED, void *copy UNUSED,
                         int *flag, int *error)
{
    *flag = false;
    *error = MPI_SUCCESS;
}

static void copy_address(int *object UNUSED, int *key UNUSED, void *state UNUSED, MPI_Aint *value, MPI_Aint *copy,
                         int *flag, int *error)
{
    *copy = *value;
    *flag = true;
    *error = MPI_SUCCESS;
}

static void copy_integer(int *object UNUSED, int *key UNUSED, void *state UNUSED, int *value, int *copy, int *flag,
                         int *error)
{
    *copy = *value;
    *flag = true;
    *error = MPI_SUCCESS;
}

static void delete_nothing(int *object UNUSED, int *key UNUSED, void *value UNUSED, void *state UNUSED, int *error)
{
    *error = MPI_SUCCESS;
}

EXPORT_AS(copy_nothing, null_copy_fn);
EXPORT_AS(copy_nothing, comm_null_copy_fn);
EXPORT_AS(copy_nothing, type_null_copy_fn);
EXPORT_AS(copy_nothing, win_null_copy_fn);
EXPORT_AS(copy_integer, dup_fn);
EXPORT_AS(copy_address, comm_dup_fn);
EXPORT_AS(copy_address, type_dup_fn);
EXPORT_AS(copy_address, win_dup_fn);
EXPORT_AS(delete_nothing, null_delete_fn);
EXPORT_AS(delete_nothing, comm_null_delete_fn);
EXPORT_AS(delete_nothing, type_null_delete_fn);
EXPORT_AS(delete_nothing, win_null_delete_fn);

/* Only its address is used. */
static void no_conversion(void)
{
}

EXPORT_AS(no_conversion, conversion_fn_null);
EXPORT_AS(no_conversion, conversion_fn_null_c);

struct generalized {
    void (*query)(MPI_Aint *state, MPI_Status *status, int *error);
    void (*release)(MPI_Aint *state, int *error);
    void (*cancel)(MPI_Aint *state, int *complete, int *error);
    MPI_Aint *state; /* programs count on the callbacks changing their variable */
};

static int on_query(void *argument, MPI_Status *status)
{
    struct generalized *request = argument;
    int error = MPI_SUCCESS;
    request->query(request->state, status, &error);
    return error;
}

static int on_release(void *argument)
{
    struct generalized *request = argument;
    int error = MPI_SUCCESS;
    request->release(request->state, &error);
    free(request);
    return error;
}

static int on_cancel(void *argument, int complete)
{
    struct generalized *request = argument;
    int error = MPI_SUCCESS;
    request->cancel(request->state, &complete, &error);
    return error;
}

int fortran_grequest_start(__typeof__(MPI_Grequest_start) *in_c, void *query, void *release, void *cancel,
                           MPI_Aint *state, MPI_Request *request)
{
    struct generalized callbacks = {query, release, cancel, state};
    return in_c(on_query, on_release, on_cancel, duplicate(&callbacks, 1, sizeof callbacks), request);
}

typedef void conversion(void *user, int *type, void *count, void *file, MPI_Offset *position, MPI_Aint *state,
                        int *error);

/* Like the representation, it lasts as long as the process. */
struct fortran_representation {
    conversion *read, *write;
    void (*extent)(int *type, MPI_Aint *extent, MPI_Aint *state, int *error);
    MPI_Aint state;
    bool is_wide;
};

static int convert(conversion *function, struct fortran_representation *self, void *user, MPI_Datatype type,
                   MPI_Count count, void *file, MPI_Offset position)
{
    int error = MPI_SUCCESS, handle = HANDLE_TO_INT(type, MPI_DATATYPE_NULL), narrow = (int)count;
    function(user, &handle, self->is_wide ? (void *)&count : &narrow, file, &position, &self->state, &error);
    return error;
}

static int on_read(void *user, MPI_Datatype type, MPI_Count count, void *file, MPI_Offset position, void *self)
{
    return convert(((struct fortran_representation *)self)->read, self, user, type, count, file, position);
}

static int on_write(void *user, MPI_Datatype type, MPI_Count count, void *file, MPI_Offset position, void *self)
{
    return convert(((struct fortran_representation *)self)->write, self, user, type, count, file, position);
}

static int on_narrow_read(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *self)
{
    return on_read(user, type, count, file, position, self);
}

static int on_narrow_write(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *self)
{
    return on_write(user, type, count, file, position, self);
}

static int on_extent(MPI_Datatype type, MPI_Aint *extent, void *argument)
{
    struct fortran_representation *self = argument;
    int error = MPI_SUCCESS, handle = HANDLE_TO_INT(type, MPI_DATATYPE_NULL);
    self->extent(&handle, extent, &self->state, &error);
    return error;
}

static bool converts(void *function)
{
    return function != (void *)mpi_conversion_fn_null_ && function != (void *)mpi_conversion_fn_null_c_ &&
           function != (void *)__mpi_f08_callbacks_MOD_mpi_conversion_fn_null;
}

int fortran_register_datarep(__typeof__(MPI_Register_datarep) *narrow, __typeof__(MPI_Register_datarep_c) *wide,
                             const char *name, void *read, void *write, void *extent, MPI_Aint state)
{
    void *self = duplicate(&(struct fortran_representation){read, write, extent, state, wide != NULL}, 1,
                           sizeof(struct fortran_representation));
    if (wide)
        return wide(name, converts(read) ? on_read : NULL, converts(write) ? on_write : NULL, on_extent, self);
    return narrow(name, converts(read) ? on_narrow_read : NULL, converts(write) ? on_narrow_write : NULL, on_extent,
                  self);
}
