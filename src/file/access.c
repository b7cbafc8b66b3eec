/* Checks a read or a write, finds its position, and chooses how to move its data. */
#include "file/access.h"

#include "collective/collective.h"
#include "file/control.h"
#include "file/locking.h"
#include "file/representation.h"
#include "file/shared_pointer.h"
#include "file/view.h"
#include "object/error.h"

struct file_access {
    int flags;
    bool writes;
    void *base;
    struct datatype *type;
    int64_t position;
    int64_t bytes, file_bytes, moved;
};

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

static int transfer_alone(struct file *file, struct file_access *access)
{
    int error = access->flags & FILE_SHARED ? view_check_range(&file->view, access->position, access->file_bytes) : 0;
    if (error || !access->bytes)
        return error;
    int64_t offset = access->position * file->view.etype_size;
    bool locks = locking_is_needed(file);
    if (locks && (error = locking_begin(file, access->writes, offset, access->file_bytes)))
        return error;
    error = representation_transfer(file, access->writes, offset, access->base, access->type, access->bytes,
                                    access->file_bytes, &access->moved);
    return locks ? locking_end(file, access->writes, error) : error;
}

/* Collective: agrees on the outcome of the checks, and on whether all ranks can use two-phase I/O. */
static int agree_on_method(struct file *file, const struct file_access *access, int error, bool *gathers)
{
    enum { HAS_FAILED = 1, STAYS_ALONE = 2 };
    bool is_alone = locking_is_needed(file) || file->view.representation->converts || !file->view.ascends ||
                    access->flags & FILE_SHARED || file->comm->size == 1;
    int any = (error ? HAS_FAILED : 0) | (is_alone ? STAYS_ALONE : 0);
    int failure = collective_allreduce(MPI_IN_PLACE, &any, 1, datatype_named(MPI_INT), op_named(MPI_BOR), file->comm,
                                       FORM_BLOCKING, NULL);
    *gathers = !any;
    return failure ? failure : any & HAS_FAILED ? file_agree(file, error) : MPI_SUCCESS;
}

static int check_and_transfer(struct file *file, struct file_access *access, int64_t count)
{
    bool is_collective = access->flags & FILE_ALL, gathers = false;
    int error = check(file, access, count);
    if (is_collective)
        error = agree_on_method(file, access, error, &gathers);
    if (error || (error = advance_pointer(file, access)))
        return error;
    if (gathers)
        return two_phase_transfer(file, access->writes, access->position * file->view.etype_size, access->base,
                                  access->type, access->bytes, &access->moved);
    error = transfer_alone(file, access);
    return is_collective ? file_agree(file, error) : error;
}

static int perform(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                   struct datatype *type, int64_t *moved)
{
    struct file_access access = {.flags = flags,
                                 .writes = flags & FILE_WRITE,
                                 .base = (void *)buffer,
                                 .type = object_retain(&type->object), /* another thread may free it meanwhile */
                                 .position = flags & (FILE_AT | FILE_SHARED) ? offset : file->position};
    int error = check_and_transfer(file, &access, count);
    object_release(&type->object);
    *moved = access.moved;
    return error;
}

int file_access(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count, struct datatype *type,
                MPI_Status *status)
{
    int64_t moved;
    int error = perform(flags, file, offset, buffer, count, type, &moved);
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, moved, false);
    return error;
}

int file_access_nonblocking(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                            struct datatype *type, struct request **request)
{
    int64_t moved;
    int error = perform(flags, file, offset, buffer, count, type, &moved);
    if (error)
        return error;
    *request = request_create(NULL, NULL);
    (*request)->bytes = moved;
    request_complete(*request);
    return MPI_SUCCESS;
}

int file_access_begin(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                      struct datatype *type)
{
    int64_t moved;
    int error = perform(flags | FILE_ALL, file, offset, buffer, count, type, &moved);
    if (!error) {
        file->split = flags;
        file->split_bytes = moved;
    }
    return error;
}

int file_access_end(int flags, struct file *file, MPI_Status *status)
{
    if (file->split != flags)
        return fail(MPI_ERR_IO, "%s split collective has begun on %s", file->split ? "another kind of" : "no",
                    file->path);
    file->split = 0;
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, file->split_bytes, false);
    return MPI_SUCCESS;
}
