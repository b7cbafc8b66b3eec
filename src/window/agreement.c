/* Agreeing on how a step of making a window has gone. */
#include "window/agreement.h"

#include "collective/collective.h"
#include "job/job.h"

#include <stdarg.h>
#include <stdio.h>

void setback_note(struct setback *setback, int error_class, const char *format, ...)
{
    if (setback->error_class)
        return;
    setback->error_class = error_class;
    int length = snprintf(setback->text, sizeof setback->text, "rank %d on %.64s ", job.rank, job.host);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(setback->text + length, sizeof setback->text - (size_t)length, format, arguments);
    va_end(arguments);
}

int setback_agree(struct comm *comm, struct setback *setback, bool *all)
{
    int least = setback->error_class ? comm->rank : comm->size + (!all || *all);
    int error = collective_allreduce(MPI_IN_PLACE, &least, 1, datatype_named(MPI_INT), op_named(MPI_MIN), comm,
                                     FORM_INTERNAL, NULL);
    if (all)
        *all = least > comm->size;
    return error || least >= comm->size ? error : collective_bcast_bytes(setback, sizeof *setback, least, comm);
}

int agree_on_all(struct comm *comm, bool *all)
{
    return setback_agree(comm, &(struct setback){0}, all);
}
