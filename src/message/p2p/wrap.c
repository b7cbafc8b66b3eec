/* Wrapped requests. */
#include "message/p2p/completion.h"

#include "base/memory.h"
#include "datatype/device.h"
#include "object/error.h"

struct wrapping {
    struct request *outer, *inner;
    request_watcher *watcher;
    void *state;
};

/* The watcher may have copied to a GPU. */
static void tell_completion(struct request *inner, request_watcher *watcher, void *state)
{
    watcher(state, REQUEST_COMPLETES);
    int error = device_take_failure();
    if (error)
        request_fail(inner, error, "%s", error_explanation());
}

/* The inner request's own `state` belongs to its methods. */
static void on_inner_complete(struct request *inner)
{
    struct wrapping *wrapping = inner->wrapping;
    struct request *outer = wrapping->outer;
    tell_completion(inner, wrapping->watcher, wrapping->state);
    request_take_outcome(outer, inner);
    request_complete(outer);
}

static int start(struct request *outer)
{
    struct wrapping *wrapping = outer->state;
    wrapping->watcher(wrapping->state, REQUEST_STARTS);
    int error = device_take_failure();
    if (error)
        request_fail(outer, error, "%s", error_explanation());
    request_activate(wrapping->inner);
    return wrapping->inner->methods->start(wrapping->inner);
}

static int cancel(struct request *outer)
{
    return completion_cancel(((struct wrapping *)outer->state)->inner);
}

static int release(struct request *outer)
{
    struct wrapping *wrapping = outer->state;
    wrapping->watcher(wrapping->state, REQUEST_IS_FREED);
    /* When the library is unloaded, each request is taken apart by itself. */
    int error = outer->object.references > 1 ? MPI_SUCCESS : request_free(wrapping->inner);
    free(wrapping);
    return error;
}

static const struct request *awaited_part(const struct request *outer)
{
    return ((const struct wrapping *)outer->state)->inner;
}

static const struct request_methods once = {.cancel = cancel, .release = release, .awaited_part = awaited_part};
static const struct request_methods persistent = {
    .start = start, .cancel = cancel, .release = release, .awaited_part = awaited_part};

int request_wrap(MPI_Request *handle, request_watcher *watcher, void *state)
{
    struct request *inner = object_find(OBJECT_REQUEST, (uintptr_t)*handle);
    if (!inner)
        return bad_handle("request", OBJECT_REQUEST, (uintptr_t)*handle);
    if (inner->phase == REQUEST_COMPLETE) {
        tell_completion(inner, watcher, state);
        watcher(state, REQUEST_IS_FREED);
        return MPI_SUCCESS;
    }
    struct request *outer = request_create(inner->phase == REQUEST_INACTIVE ? &persistent : &once, inner->comm);
    if (inner->phase == REQUEST_INACTIVE)
        request_deactivate(outer);
    outer->state = inner->wrapping =
        duplicate(&(struct wrapping){outer, inner, watcher, state}, 1, sizeof(struct wrapping));
    inner->on_complete = on_inner_complete;
    inner->object.open_kind = OBJECT_NONE;
    outer->object.origin = inner->object.origin;
    *handle = (MPI_Request)object_hand_out(&outer->object);
    return MPI_SUCCESS;
}

const struct request *request_unwrapped(const struct request *request)
{
    return request->methods == &once || request->methods == &persistent ? awaited_part(request) : request;
}
