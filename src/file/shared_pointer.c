/* Reading and moving the shared file pointer. */
#include "file/shared_pointer.h"

#include "collective/collective.h"
#include "window/epoch.h"
#include "window/operation.h"

int shared_pointer_create(struct file *file)
{
    if (file->comm->size == 1)
        return MPI_SUCCESS;
    void *base;
    struct win *window;
    int64_t bytes = file->comm->rank == 0 ? sizeof(int64_t) : 0;
    int error = window_allocate(bytes, 1, NULL, file->comm, &base, &window, MPI_WIN_FLAVOR_ALLOCATE);
    if (error)
        return error;
    file->window = window;
    return epoch_lock_all(MPI_MODE_NOCHECK, window);
}

int shared_pointer_close(struct file *file)
{
    if (!file->window)
        return MPI_SUCCESS;
    int error = epoch_unlock_all(file->window);
    if (!error)
        error = window_close(file->window);
    object_release(&file->window->object);
    file->window = NULL;
    return error;
}

static int apply(struct file *file, MPI_Op op, int64_t operand, int64_t *before)
{
    if (!file->window) {
        *before = file->shared_pointer;
        file->shared_pointer = op == MPI_SUM ? *before + operand : operand;
        return MPI_SUCCESS;
    }
    int error = window_fetch_and_op(&operand, before, datatype_named(MPI_INT64_T), 0, 0, op_named(op), file->window);
    return error ? error : epoch_flush(0, file->window, true);
}

int shared_pointer_set(struct file *file, int64_t position)
{
    int64_t before;
    return file->comm->rank == 0 ? apply(file, MPI_REPLACE, position, &before) : MPI_SUCCESS;
}

int shared_pointer_advance(struct file *file, int64_t etypes, int64_t *before)
{
    return apply(file, MPI_SUM, etypes, before);
}

int shared_pointer_get(struct file *file, MPI_Offset *position)
{
    int64_t value = 0;
    int error = shared_pointer_advance(file, 0, &value);
    *position = value;
    return error;
}

int shared_pointer_advance_in_order(struct file *file, int64_t etypes, int64_t *before)
{
    struct comm *comm = file->comm;
    int64_t through_own, start = 0;
    int last = comm->size - 1;
    int error = collective_scan(&etypes, &through_own, 1, datatype_named(MPI_INT64_T), op_named(MPI_SUM), true, comm,
                                FORM_BLOCKING, NULL);
    if (error)
        return error;
    error = file_agree(file, comm->rank == last ? shared_pointer_advance(file, through_own, &start) : MPI_SUCCESS);
    if (!error)
        error = collective_bcast_bytes(&start, sizeof start, last, comm);
    *before = start + through_own - etypes;
    return error;
}
