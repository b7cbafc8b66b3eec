/* Making, attaching and invoking error handlers. */
#include "object/errhandler.h"

#include "base/diagnostic.h"
#include "base/lock.h"
#include "base/settings.h"
#include "job/job.h"
#include "object/abort.h"
#include "object/error.h"
#include "object/error_code.h"

#include <stdio.h>

static struct errhandler errors_are_fatal, errors_abort, errors_return;

__attribute__((constructor)) static void predefine_errhandlers(void)
{
    object_predefine(&errors_are_fatal.object, OBJECT_ERRHANDLER, (uintptr_t)MPI_ERRORS_ARE_FATAL);
    object_predefine(&errors_abort.object, OBJECT_ERRHANDLER, (uintptr_t)MPI_ERRORS_ABORT);
    object_predefine(&errors_return.object, OBJECT_ERRHANDLER, (uintptr_t)MPI_ERRORS_RETURN);
}

struct errhandler *errhandler_initial(void)
{
    static struct errhandler *const choices[] = {&errors_are_fatal, &errors_abort, &errors_return};
    settings_load();
    return choices[settings.initial_errhandler];
}

void errhandler_create(enum object_kind serves, errhandler_function *function, struct errhandler **created)
{
    struct errhandler *errhandler = object_create(OBJECT_ERRHANDLER, sizeof *errhandler, NULL);
    errhandler->serves = serves;
    errhandler->function = function;
    *created = errhandler;
}

void errhandler_set_fortran(struct errhandler *errhandler)
{
    errhandler->is_fortran = true;
}

int errhandler_check(const struct errhandler *errhandler, enum object_kind kind)
{
    if (errhandler->function && errhandler->serves != kind)
        return fail(MPI_ERR_ERRHANDLER, "errhandler was made for a %s, not for a %s",
                    object_kind_name(errhandler->serves), object_kind_name(kind));
    return MPI_SUCCESS;
}

int errhandler_set(struct object *object, struct errhandler *errhandler)
{
    int error = errhandler_check(errhandler, object->kind);
    if (error)
        return error;
    struct errhandler *old = object->errhandler;
    object->errhandler = object_retain(&errhandler->object);
    object->errhandler_chosen = true;
    if (old)
        object_release(&old->object);
    return MPI_SUCCESS;
}

void errhandler_get(const struct object *object, struct errhandler **errhandler)
{
    *errhandler = object_retain(&object->errhandler->object);
}

static void call_function(errhandler_function *function, enum object_kind kind, uintptr_t handle, int *code)
{
    if (kind == OBJECT_COMM)
        ((MPI_Comm_errhandler_function *)function)(&(MPI_Comm){(MPI_Comm)handle}, code);
    else if (kind == OBJECT_WIN)
        ((MPI_Win_errhandler_function *)function)(&(MPI_Win){(MPI_Win)handle}, code);
    else if (kind == OBJECT_FILE)
        ((MPI_File_errhandler_function *)function)(&(MPI_File){(MPI_File)handle}, code);
    else
        ((MPI_Session_errhandler_function *)function)(&(MPI_Session){(MPI_Session)handle}, code);
}

static int call_user(struct errhandler handler, struct object *object, int code)
{
    /* The function gets a handle that works, even if the program has freed its own. */
    uintptr_t handle = object_hand_out(object_retain(object));
    if (object->kind == OBJECT_ERRHANDLER)
        handle = object_null_handle(handler.serves);
    lock_release();
    if (handler.is_fortran)
        ((void (*)(int *, int *))handler.function)(
            &(int){abi_handle_to_int(handle, object_null_handle(handler.serves))}, &code);
    else
        call_function(handler.function, handler.serves, handle, &code);
    lock_acquire();
    object_take_back(object);
    return code;
}

static const struct comm *comm_of(struct object *object)
{
    if (object && !object->predefined && (object->kind == OBJECT_WIN || object->kind == OBJECT_FILE))
        return ((struct object_with_comm *)object)->comm;
    return object && object->kind == OBJECT_COMM ? (struct comm *)object : NULL;
}

static _Noreturn void end_job(const struct errhandler *handler, struct object *object, int code, const char *call,
                              const char *explanation)
{
    char description[MPI_MAX_ERROR_STRING], why[DIAGNOSTIC_MAX];
    error_describe(code, description);
    (void)snprintf(why, sizeof why, "%s failed with %s%s%s", call, description, *explanation ? ": " : "", explanation);
    if (handler == &errors_abort)
        abort_members(comm_of(object), code, why);
    job_abort(code, why);
}

int errhandler_invoke(struct object *object, int code, const char *call, const char *explanation)
{
    const struct errhandler *handler = errhandler_initial();
    if (object)
        handler = object->kind == OBJECT_ERRHANDLER ? (struct errhandler *)object : object->errhandler;
    if (object && handler->function)
        return call_user(*handler, object, code);
    if (handler != &errors_return)
        end_job(handler, object, code, call, explanation);
    return code;
}
