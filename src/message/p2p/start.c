/* Starting, cancelling and freeing the requests that the program holds. */
#include "message/p2p/completion.h"

#include "message/core/internal.h"
#include "message/core/progress.h"
#include "object/error.h"

static COLD int misuse(struct request *request, const char *why)
{
    request_blame(request);
    return fail(MPI_ERR_REQUEST, "%s", why);
}

int start_requests(int first, int count, MPI_Request *handles)
{
    for (int i = first; i < count; i++) {
        struct request *request = object_find(OBJECT_REQUEST, (uintptr_t)handles[i]);
        if (!request)
            return bad_request(handles, count, i);
        if (!request->methods || !request->methods->start)
            return misuse(request, "the request is not persistent");
        if (request->phase != REQUEST_INACTIVE)
            return misuse(request, "the request is active already; complete it with a wait or a test first");
        request_activate(request);
        int error = request->methods->start(request);
        if (unlikely(error)) {
            if (request->phase == REQUEST_ACTIVE)
                request_deactivate(request);
            request->phase = REQUEST_INACTIVE;
            request_blame(request);
            return error;
        }
        progress_overlap();
    }
    return MPI_SUCCESS;
}

int completion_cancel(struct request *request)
{
    if (request->methods && request->methods->cancel)
        return request->methods->cancel(request);
    if (request->methods && request->methods->cannot_be_freed_while_active)
        return misuse(request, "a collective or partitioned operation cannot be cancelled");
    internal_cancel(request);
    return MPI_SUCCESS;
}

int cancel_request(MPI_Request *handle)
{
    struct request *request = object_find(OBJECT_REQUEST, (uintptr_t)*handle);
    return request ? completion_cancel(request) : bad_request(handle, 1, 0);
}

int free_request(MPI_Request *handle)
{
    struct request *request = object_find(OBJECT_REQUEST, (uintptr_t)*handle);
    if (!request)
        return bad_request(handle, 1, 0);
    if (request->phase == REQUEST_ACTIVE && request->methods && request->methods->cannot_be_freed_while_active)
        return misuse(request, "a collective or partitioned operation cannot be freed while it is active");
    *handle = MPI_REQUEST_NULL;
    completion_forget_polled();
    return request_abandon(request);
}
