/* Checks a read or a write, finds its position, and chooses how and when to move its data. */
#include "file/access.h"

#include "file/control.h"
#include "file/locking.h"
#include "file/nonblocking.h"
#include "file/shared_pointer.h"
#include "file/view.h"
#include "file/worker.h"
#include "message/core/progress.h"
#include "object/error.h"

static int measure(const struct file *file, struct file_access *access, int64_t count)
{
    const struct view *view = &file->view;
    int64_t size;
    int error = representation_size(view->representation, access->type, &size);
    if (error)
        return error;
    if (__builtin_mul_overflow(count, size, &access->file_bytes) ||
        __builtin_mul_overflow(count, access->type->size, &access->bytes))
        return fail(MPI_ERR_COUNT, "count is %" PRId64 ", which makes more than 2^63 - 1 bytes", count);
    if (access->file_bytes % view->etype_size)
        return fail(MPI_ERR_TYPE, "the data takes %" PRId64 " bytes, which is no multiple of the etype's %" PRId64,
                    access->file_bytes, view->etype_size);
    if (!view->tile->size && access->bytes && access->writes)
        return fail(MPI_ERR_TYPE, "the view's filetype is empty, so it has no room for %" PRId64 " bytes",
                    access->bytes);
    if (!view->tile->size)
        access->bytes = access->file_bytes = 0;
    return view_check_range(view, access->position, access->file_bytes);
}

static int check(const struct file *file, struct file_access *access, int64_t count)
{
    int error = file_check_direction(file, access->writes);
    if (!error && !(access->flags & FILE_SHARED))
        error = file_check_random_access(file);
    if (!error && access->flags & FILE_ALL)
        error = file_check_no_split(file);
    return error ? error : measure(file, access, count);
}

/* A pointer moves by what was asked for, even if a read ends early. */
static int advance_pointer(struct file *file, struct file_access *access)
{
    int64_t etypes = access->file_bytes / file->view.etype_size;
    if (access->flags & FILE_SHARED)
        return access->flags & FILE_ALL ? shared_pointer_advance_in_order(file, etypes, &access->position)
                                        : shared_pointer_advance(file, etypes, &access->position);
    if (!(access->flags & FILE_AT)) {
        access->position = file->position;
        file->position += etypes;
    }
    return MPI_SUCCESS;
}

/* Collective: agrees on the outcome of the checks, on whether all ranks can use two-phase I/O, and on `*is_long`. */
static int agree_on_method(struct file *file, struct file_access *access, int error, bool *is_long)
{
    enum { HAS_FAILED = 1, STAYS_ALONE = 2, IS_LONG = 4, NEEDS_CALLER = 8 };
    bool is_alone = locking_is_needed(file) || file->view.representation->converts || !file->view.ascends ||
                    access->flags & FILE_SHARED || file->comm->size == 1;
    int any = (error ? HAS_FAILED : 0) | (is_alone ? STAYS_ALONE : 0) | (*is_long ? IS_LONG : 0) |
              (nonblocking_is_possible(file) ? 0 : NEEDS_CALLER);
    int failure = collective_allreduce(MPI_IN_PLACE, &any, 1, datatype_named(MPI_INT), op_named(MPI_BOR), file->comm,
                                       FORM_BLOCKING, NULL);
    access->gathers = !(any & STAYS_ALONE);
    *is_long = any & IS_LONG && !(any & NEEDS_CALLER);
    return failure ? failure : any & HAS_FAILED ? file_agree(file, error) : MPI_SUCCESS;
}

/* The caller releases the type, which another thread may free meanwhile. */
static struct file_access describe(int flags, const struct file *file, int64_t offset, const void *buffer,
                                   struct datatype *type)
{
    return (struct file_access){.flags = flags,
                                .writes = flags & FILE_WRITE,
                                .base = (void *)buffer,
                                .type = object_retain(&type->object),
                                .position = flags & (FILE_AT | FILE_SHARED) ? offset : file->position};
}

static int transfer_in_turn(struct file *file, struct file_access *access)
{
    if (nonblocking_conflicts(file, access))
        (access->flags & FILE_ALL ? worker_await_all : worker_await_queue)(file);
    return transfer_data(file, access);
}

int file_access(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count, struct datatype *type,
                MPI_Status *status)
{
    struct file_access access = describe(flags, file, offset, buffer, type);
    int error = check(file, &access, count);
    if (flags & FILE_ALL)
        error = agree_on_method(file, &access, error, &(bool){false});
    if (!error && !(error = advance_pointer(file, &access)))
        error = transfer_in_turn(file, &access);
    object_release(&type->object);
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, access.moved, false);
    return error;
}

static _Thread_local bool has_temporary_buffer;

void file_access_expect_temporary(void)
{
    has_temporary_buffer = true;
}

static bool take_temporary(void)
{
    bool is_temporary = has_temporary_buffer;
    has_temporary_buffer = false;
    return is_temporary;
}

static int transfer_at_once(struct file *file, struct file_access *access, struct request **request)
{
    int error = transfer_in_turn(file, access);
    if (error)
        return error;
    *request = request_create(NULL, NULL);
    (*request)->bytes = access->moved;
    request_complete(*request);
    return MPI_SUCCESS;
}

int file_access_nonblocking(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                            struct datatype *type, struct request **request)
{
    struct file_access access = describe(flags & ~FILE_ALL, file, offset, buffer, type);
    bool must_end = take_temporary() || !nonblocking_is_possible(file);
    access.gathers = flags & FILE_ALL && file->may_gather && !locking_is_needed(file);
    int error = check(file, &access, count);
    if (!error)
        error = advance_pointer(file, &access);
    if (!error && !must_end && (nonblocking_is_long(file, &access) || nonblocking_conflicts(file, &access))) {
        *request = nonblocking_start(file, &access, access.gathers);
    } else {
        bool assists = access.gathers;
        access.gathers = false;
        error = error ? error : transfer_at_once(file, &access, request);
        if (assists)
            nonblocking_assist(file, access.writes, error ? NULL : request);
    }
    object_release(&type->object);
    return error;
}

int file_access_begin(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                      struct datatype *type)
{
    struct file_access access = describe(flags | FILE_ALL, file, offset, buffer, type);
    bool is_temporary = take_temporary();
    int error = check(file, &access, count);
    bool is_long = !error && nonblocking_is_long(file, &access);
    error = agree_on_method(file, &access, error, &is_long);
    if (!error)
        error = advance_pointer(file, &access);
    if (!error && is_long) {
        worker_await_votes(file);
        file->split_request = nonblocking_start(file, &access, false);
        if (is_temporary)
            request_wait(file->split_request);
    } else if (!error) {
        error = transfer_at_once(file, &access, &file->split_request);
    }
    if (!error)
        file->split = flags;
    object_release(&type->object);
    return error;
}

int file_access_end(int flags, struct file *file, MPI_Status *status)
{
    if (file->split != flags)
        return fail(MPI_ERR_IO, "%s split collective has begun on %s", file->split ? "another kind of" : "no",
                    file->path);
    file->split = 0;
    return request_finish(file->split_request, status);
}
