/* Errors. The code that detects one explains it with fail(); only entry points invoke error handlers. */
#pragma once

#include "object/object.h"

/* Records the explanation, which gives the values, and returns `error_class`. */
int fail(int error_class, const char *format, ...) PRINTF_LIKE(2) COLD;

/* Returns MPI_ERR_IN_STATUS. As the standard says, the error handler gets `cause`, the error of that request. */
int fail_in_status(int index, int cause, const char *explanation) COLD;

/* What this thread last gave to fail(). Copy it before failing again. */
const char *error_explanation(void);

/* Sends the error that is being returned to this object's handler. It is only for a call whose entry point cannot name
 * the object, such as MPI_Wait, and only where the error is sure to be raised. */
void error_blame(struct object *object);

/* Undoes error_blame, and gives the caller a reference to the object, or null. */
struct object *error_take_blame(void);

/* Ends an entry point that failed: invokes the handler of the blamed object, else of `owner`, else of MPI_COMM_SELF,
 * else the initial one; releases the lock; and returns `error`, or what the handler has put in its place. */
int error_raise(struct object *owner, int error, const char *call) COLD;

/* Explains why a handle names no object: it is null, freed, of another kind, or MPI is not initialized. */
int bad_handle_error(const char *parameter, enum object_kind kind, MPI_Comm given) COLD;

/* An integer handle is passed on as it came, or the common path would pay for widening it. */
static inline int bad_handle(const char *parameter, enum object_kind kind, uintptr_t handle)
{
    return bad_handle_error(parameter, kind, (MPI_Comm)handle);
}
