/* Generalized requests. The program's functions run without the lock. */
#include "message/p2p/completion.h"

#include "base/lock.h"
#include "base/memory.h"
#include "object/error.h"

struct callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *extra_state;
};

static int outcome(int code, const char *function)
{
    return code == MPI_SUCCESS ? code
                               : fail(code, "the %s function of a generalized request returned %d", function, code);
}

static int run_query(struct request *request, MPI_Status *status)
{
    const struct callbacks *callbacks = request->state;
    MPI_Status unread = {0};
    MPI_Status *given = status ? status : &unread;
    int error_field = given->MPI_ERROR;
    status_set(given, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    lock_release();
    int code = callbacks->query ? callbacks->query(callbacks->extra_state, given) : MPI_SUCCESS;
    lock_acquire();
    given->MPI_ERROR = error_field;
    return outcome(code, "query");
}

static int run_cancel(struct request *request)
{
    const struct callbacks *callbacks = request->state;
    bool complete = request->phase == REQUEST_COMPLETE;
    lock_release();
    int code = callbacks->cancel ? callbacks->cancel(callbacks->extra_state, complete) : MPI_SUCCESS;
    lock_acquire();
    return outcome(code, "cancel");
}

static int run_release(struct request *request)
{
    struct callbacks *callbacks = request->state;
    lock_release();
    int code = callbacks->release ? callbacks->release(callbacks->extra_state) : MPI_SUCCESS;
    lock_acquire();
    free(callbacks);
    return outcome(code, "free");
}

static const struct request_methods methods = {.query = run_query, .cancel = run_cancel, .release = run_release};

void generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                       MPI_Grequest_cancel_function *cancel, void *extra_state, struct request **request)
{
    *request = request_create(&methods, NULL);
    (*request)->state =
        duplicate(&(struct callbacks){query, release, cancel, extra_state}, 1, sizeof(struct callbacks));
}

int generalized_complete(struct request *request)
{
    if (request->methods != &methods)
        return fail(MPI_ERR_REQUEST, "the request is not a generalized one");
    if (request->phase != REQUEST_ACTIVE)
        return fail(MPI_ERR_REQUEST, "the request is complete already");
    if (request->on_complete)
        return request_free(request);
    request_complete(request);
    return MPI_SUCCESS;
}
