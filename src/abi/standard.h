/* The standard ABI. A handle is its object's slot, so no value that a program passes is ever dereferenced. */
#pragma once

#include "abi/integer_handles.h"

#include <string.h>

#define ABI_NAME "standard"
#define ABI_IS_STANDARD 1
#define ABI_SLOTS_ARE_SHARED 0

static inline size_t abi_slot(uintptr_t handle)
{
    return handle;
}

static inline void status_set_bytes(MPI_Status *status, int64_t bytes, bool cancelled)
{
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
    status->MPI_internal[2] = cancelled;
}

static inline int64_t status_bytes(const MPI_Status *status)
{
    int64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    return bytes;
}

static inline bool status_cancelled(const MPI_Status *status)
{
    return status->MPI_internal[2];
}
