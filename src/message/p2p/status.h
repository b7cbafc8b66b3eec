/* The fields of a status, for languages that cannot see into it. */
#pragma once

#include "abi/abi.h"

static inline void status_copy_field(int value, int *field)
{
    *field = value;
}

static inline void status_set_cancelled(MPI_Status *status, int cancelled)
{
    status_set_bytes(status, status_bytes(status), cancelled != 0);
}
