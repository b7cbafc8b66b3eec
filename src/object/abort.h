/* MPI_Abort and MPI_ERRORS_ABORT. */
#pragma once

#include "object/comm.h"

/* How windows and files begin. */
struct __attribute__((may_alias)) object_with_comm {
    struct object object;
    struct comm *comm;
};

/* With fault tolerance, ends the members of `comm`, or only this process if that is null. Without, ends the job.
 * It takes no lock and allocates nothing. */
_Noreturn void abort_members(const struct comm *comm, int code, const char *why);
