/* Carries an error and its explanation from the place that detects it to the error handler. */
#include "object/error.h"

#include "base/call.h"
#include "base/lock.h"
#include "object/comm.h"
#include "object/errhandler.h"
#include "object/error_code.h"
#include "object/one_abi.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* The error that this thread is returning. Other threads can fail while it has the lock dropped. */
static _Thread_local struct failure {
    int error_class;
    int cause;             /* of MPI_ERR_IN_STATUS */
    struct object *blamed; /* retained */
    char explanation[MPI_MAX_ERROR_STRING];
} pending;

int fail(int error_class, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(pending.explanation, sizeof pending.explanation, format, arguments);
    va_end(arguments);
    pending.error_class = error_class;
    /* An error that ends up in a status is never raised. */
    error_remember(error_class, pending.explanation);
    return error_class;
}

int fail_in_status(int index, int cause, const char *explanation)
{
    pending.cause = cause;
    return fail(MPI_ERR_IN_STATUS, "request %d failed: %s", index, explanation);
}

const char *error_explanation(void)
{
    return pending.explanation;
}

void error_blame(struct object *object)
{
    struct object *old = pending.blamed;
    pending.blamed = object ? object_retain(object) : NULL;
    if (old)
        object_release(old);
}

struct object *error_take_blame(void)
{
    struct object *blamed = pending.blamed;
    pending.blamed = NULL;
    return blamed;
}

static struct object *responsible(struct object *blamed, struct object *owner)
{
    if (blamed && blamed->errhandler)
        return blamed;
    if (owner && (owner->errhandler || owner->kind == OBJECT_ERRHANDLER))
        return owner;
    if (!comm_self)
        return NULL;
    /* Before MPI 4.0 these errors went to MPI_COMM_WORLD, and many programs still set only that handler. */
    bool only_world = comm_world && comm_world->object.errhandler_chosen && !comm_self->object.errhandler_chosen;
    return only_world ? &comm_world->object : &comm_self->object;
}

int error_raise(struct object *owner, int error, const char *call)
{
    /* The handler may call MPI, and fail in turn. */
    struct failure failure = pending;
    pending = (struct failure){0};

    const char *explanation = failure.error_class == error ? failure.explanation : "";
    char with_call[2 * MPI_MAX_ERROR_STRING];
    (void)snprintf(with_call, sizeof with_call, "in %s%s%s", call, *explanation ? ", " : "", explanation);
    error_remember(error, with_call);

    call_finish(error); /* not later, since the handler may throw an exception */
    int raised = error == MPI_ERR_IN_STATUS && failure.cause ? failure.cause : error;
    struct object *object = responsible(failure.blamed, owner);
    if (object && object->kind == OBJECT_COMM && !comm_is_whole((struct comm *)object))
        ((struct comm *)object)->has_raised_loss = true;
    int handled = errhandler_invoke(object, raised, call, explanation);
    if (failure.blamed)
        object_release(failure.blamed);
    lock_release();
    return handled == raised ? error : handled;
}

/* The object, live or not, that has this handle. */
static const struct object *holder_of(uintptr_t handle)
{
    size_t slot = abi_slot(handle);
    const struct object *object = slot < object_table.size ? object_table.slots[slot] : NULL;
    return object && object->handle == handle ? object : NULL;
}

int bad_handle_error(const char *parameter, enum object_kind kind, MPI_Comm given)
{
    uintptr_t handle = (uintptr_t)given;
    int error_class = object_error_class(kind);
    const char *wanted = object_kind_name(kind);
    const struct object *holder = holder_of(handle);
    if (handle == object_null_handle(kind))
        return fail(error_class, "%s is the null %s", parameter, wanted);
    if (kind == OBJECT_COMM && (handle == (uintptr_t)MPI_COMM_WORLD || handle == (uintptr_t)MPI_COMM_SELF))
        return fail(error_class, "%s is a predefined communicator, but %s", parameter,
                    holder ? "MPI_Finalize has been called" : "MPI_Init has not been called");
    if (!holder) {
        one_abi_enforce();
        return fail(error_class, "%s is %#" PRIxPTR ", which is no %s", parameter, handle, wanted);
    }
    if (holder->open_kind == OBJECT_NONE)
        return fail(error_class, "%s is %#" PRIxPTR ", a handle that has been freed", parameter, handle);
    return fail(error_class, "%s is %#" PRIxPTR ", which is no %s but the handle of some %s", parameter, handle, wanted,
                object_kind_name(holder->open_kind));
}
