/* The errors of files: their classes, and making them known to all ranks. */
#include "file/file.h"

#include "base/reason.h"
#include "file/worker.h"
#include "object/error.h"
#include "object/error_code.h"

#include <errno.h>
#include <stdio.h>

static int class_of(int reason)
{
    switch (reason) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_IO;
    }
}

int file_fail(const char *verb, const char *path, int reason)
{
    /* A long path must not push the reason out of the message. */
    size_t length = strlen(path), longest = MPI_MAX_ERROR_STRING / 2;
    bool is_cut = length > longest;
    return fail(class_of(reason), "cannot %s %s%s: %s", verb, is_cut ? "..." : "",
                is_cut ? path + length - longest : path, reason_of(reason));
}

int file_fail_nesting(const char *name)
{
    return fail(MPI_ERR_TYPE, "%s is nested more than %d deep; make it from all its blocks in one call", name,
                NESTING_LIMIT);
}

static int agree(const struct file *file, int error, enum form form)
{
    struct comm *comm = worker_comm(file);
    struct request *request = NULL;
    if (comm->size == 1)
        return error;
    struct {
        int32_t error;
        char explanation[512]; /* the ABIs differ in MPI_MAX_ERROR_STRING */
    } report = {error_to_wire(error), ""};
    if (error)
        (void)snprintf(report.explanation, sizeof report.explanation, "%s", error_explanation());
    int first = error ? comm->rank : comm->size;
    error = collective_allreduce(MPI_IN_PLACE, &first, 1, datatype_named(MPI_INT), op_named(MPI_MIN), comm,
                                 worker_form(form), &request);
    if ((error = worker_finish(error, &request)) || first == comm->size)
        return error;
    error = collective_bcast(&report, sizeof report, datatype_byte, first, comm, worker_form(FORM_INTERNAL), &request);
    error = worker_finish(error, &request);
    return error ? error : fail(error_from_wire(report.error), "%s (on rank %d)", report.explanation, first);
}

int file_agree(const struct file *file, int error)
{
    return agree(file, error, FORM_BLOCKING);
}

int file_agree_to_close(const struct file *file, int error)
{
    return agree(file, error, FORM_INTERNAL);
}
