/* The life of a request. */
#include "message/core/request.h"

#include "base/memory.h"
#include "message/core/channels.h"
#include "object/error.h"

#include <stdarg.h>
#include <stdio.h>

struct request finished_send;

/* Only for requests that are left when the library is unloaded. */
static void request_destroy(struct object *object)
{
    struct request *request = (struct request *)object;
    free(request->explanation);
    if (request_is_generalized(request)) /* releasing it would call the program */
        free(request->state);
    else if (request->methods && request->methods->release)
        request->methods->release(request);
}

void request_allocate(void)
{
    /* Neighbours may end up in different channels, and must then share no cache line. */
    size_t bytes = sizeof(struct request) + (main_channel.next ? CACHE_LINE : 0);
    request_put_first(&object_table.free[OBJECT_REQUEST], object_create(OBJECT_REQUEST, bytes, request_destroy));
}

void requests_replenish(void)
{
    if (main_channel.next)
        channels_return_requests();
    if (!object_table.free[OBJECT_REQUEST])
        request_allocate();
}

int request_release_owner(struct request *request)
{
    object_release(request->state);
    return MPI_SUCCESS;
}

static const struct request_methods owned = {.release = request_release_owner};

struct request *request_create_for(struct object *owner)
{
    struct request *request = request_create(&owned, NULL);
    request->state = object_retain(owner);
    return request;
}

void request_blame(const struct request *request)
{
    bool is_owned = request->methods && request->methods->release == request_release_owner;
    error_blame(is_owned ? request->state : (struct object *)request->comm);
}

__attribute__((constructor)) static void define_finished_send(void)
{
    request_activate(&finished_send);
    request_complete(&finished_send);
    object_predefine(&finished_send.object, OBJECT_REQUEST, abi_handle(FINISHED_SEND_SLOT));
}

void request_fail(struct request *request, int error_class, const char *format, ...)
{
    if (request->error)
        return;
    messaging.failures++;
    request->error = error_class;
    request->explanation = reallocate(request->explanation, EXPLANATION_BYTES, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->explanation, EXPLANATION_BYTES, format, arguments);
    va_end(arguments);
}

void request_inherit_failure(struct request *request, const struct request *part)
{
    if (unlikely(part->error))
        request_fail(request, part->error, "%s", part->explanation);
}

void request_take_outcome(struct request *request, const struct request *part)
{
    request->source = part->source;
    request->tag = part->tag;
    request->bytes = part->bytes;
    request->cancelled = part->cancelled;
    request_inherit_failure(request, part);
}

int request_free(struct request *request)
{
    if (request == &finished_send)
        return MPI_SUCCESS;
    int error = request->methods && request->methods->release ? request->methods->release(request) : MPI_SUCCESS;
    if (unlikely(request->explanation)) {
        free(request->explanation);
        request->explanation = NULL;
    }
    request_recycle(request);
    return error;
}

void request_free_when_over(struct request *request)
{
    request_free(request);
}

static void free_awaited(struct request *request)
{
    main_channel.abandoned--;
    request_free(request);
}

int request_abandon(struct request *request)
{
    if (request->error && request->methods && request->methods->on_unseen_failure)
        request->methods->on_unseen_failure(request);
    if (request->phase != REQUEST_ACTIVE)
        return request_free(request);
    /* A receive that nothing has matched may never be, and only the program can complete a request of its own. */
    bool awaited = request->transfer.stage != RECEIVE_POSTED && !request_is_generalized(request);
    main_channel.abandoned += awaited;
    request->on_complete = awaited ? free_awaited : request_free_when_over;
    if (!request_is_generalized(request))
        request->object.open_kind = OBJECT_NONE;
    return MPI_SUCCESS;
}

int request_outcome(struct request *request, MPI_Status *status)
{
    if (request_is_generalized(request))
        return request->methods->query(request, status);
    status_set(status, request->source, request->tag, request->bytes, request->cancelled);
    if (likely(!request->error))
        return MPI_SUCCESS;
    return fail(request->error, "%s", request->explanation);
}

void requests_visit_active(void (*visit)(struct request *request, void *argument), void *argument)
{
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        struct request *request = (struct request *)object_table.slots[slot];
        if (request->object.kind == OBJECT_REQUEST && request->phase == REQUEST_ACTIVE)
            visit(request, argument);
    }
}

int request_finish(struct request *request, MPI_Status *status)
{
    request_wait(request);
    if (likely(request_is_plain_success(request))) {
        request_conclude_plain(request, status);
        return MPI_SUCCESS;
    }
    int error = request_outcome(request, status);
    int release_error = request_free(request);
    return error ? error : release_error;
}
