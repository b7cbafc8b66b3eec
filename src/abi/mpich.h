/* MPICH's ABI. Programs never decode a handle, so only the predefined ones need MPICH's bit fields. */
#pragma once

#include "abi/integer_handles.h"

#define ABI_NAME "mpich"
#define ABI_IS_STANDARD 0
#define ABI_IS_MPICH
#define ABI_SLOTS_ARE_SHARED 1

/* A predefined handle has its kind in bits 29-26 and its number in bits 6-0; bit 31 marks the pair types. */
static inline size_t abi_slot(uintptr_t handle)
{
    uint32_t bits = (uint32_t)handle;
    return bits < 1U << 26 ? bits : (bits >> 18 & 0xf00) | (bits >> 24 & 0x80) | (bits & 0x7f);
}

static inline void status_set_bytes(MPI_Status *status, int64_t bytes, bool cancelled)
{
    status->count_low = (int)(uint32_t)bytes;
    status->count_high_and_cancelled = (int)((uint32_t)((uint64_t)bytes >> 32) << 1 | cancelled);
}

static inline int64_t status_bytes(const MPI_Status *status)
{
    return (int64_t)((uint32_t)status->count_high_and_cancelled >> 1) << 32 | (uint32_t)status->count_low;
}

static inline bool status_cancelled(const MPI_Status *status)
{
    return status->count_high_and_cancelled & 1;
}
