/* Agreeing on the outcome of a step in making a window. */
#include "window/agreement.h"

#include "collective/collective.h"
#include "job/job.h"

#include <stdarg.h>
#include <stdio.h>

void setup_error_set(struct setup_error *failure, int error_class, const char *format, ...)
{
    if (failure->error_class)
        return;
    failure->error_class = error_class;
    int length = snprintf(failure->text, sizeof failure->text, "rank %d on %.64s ", job.rank, job.host);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(failure->text + length, sizeof failure->text - (size_t)length, format, arguments);
    va_end(arguments);
}

int setup_error_agree(struct comm *comm, struct setup_error *failure, bool *all)
{
    int least = failure->error_class ? comm->rank : comm->size + (!all || *all);
    int error = collective_allreduce(MPI_IN_PLACE, &least, 1, datatype_named(MPI_INT), op_named(MPI_MIN), comm,
                                     FORM_INTERNAL, NULL);
    if (all)
        *all = least > comm->size;
    return error || least >= comm->size ? error : collective_bcast_bytes(failure, sizeof *failure, least, comm);
}
