/* Open MPI's ABI. A predefined handle is the address of an exported placeholder, whose first word is its slot; a copy
 * relocation may move it into the program. Any other handle is odd, and is never dereferenced. */
#pragma once

#include <string.h>

#define ABI_NAME "openmpi"
#define ABI_IS_STANDARD 0
#define ABI_SLOTS_ARE_SHARED 1

/* Each kind has this many slots, which are in the order of its Fortran handles. */
enum { SLOTS_PER_KIND = 128, PLACEHOLDER_SLOTS = 12 * SLOTS_PER_KIND };

/* Exported for the Fortran library. */
extern EXPORTED const void *const placeholders[PLACEHOLDER_SLOTS] __asm__("tutti_placeholders");
/* Nothing below this is dereferenced, so that an integer or another ABI's handle gives an error. */
extern __attribute__((visibility("hidden"))) uintptr_t lowest_placeholder;

static inline size_t placeholder_slot(uintptr_t handle)
{
    return *(const size_t *)handle;
}

static inline size_t abi_slot(uintptr_t handle)
{
    if (handle & 1)
        return handle >> 1;
    return likely(handle >= lowest_placeholder) ? placeholder_slot(handle) : 0;
}

/* Fibonacci hashing, since placeholders agree in their low bits. */
static inline uint8_t abi_hash(uintptr_t handle)
{
    return (uint8_t)((uint32_t)handle * 0x9e3779b9U >> 24);
}

static inline uintptr_t abi_handle(size_t slot)
{
    return slot << 1 | 1;
}

static inline int abi_handle_to_int(uintptr_t handle, uintptr_t null UNUSED)
{
    return handle & 1 ? (int)handle : handle >= FIRST_FREE_SLOT ? (int)(placeholder_slot(handle) % SLOTS_PER_KIND) : -1;
}

static inline uintptr_t abi_handle_from_int(int integer, uintptr_t null)
{
    if (integer < 0 || integer >= SLOTS_PER_KIND)
        return integer > 0 && integer & 1 ? (uintptr_t)integer : 0;
    return (uintptr_t)placeholders[placeholder_slot(null) / SLOTS_PER_KIND * SLOTS_PER_KIND + (size_t)integer];
}

/* A status that Fortran holds may be aligned only for its integers. */
static inline void status_set_bytes(MPI_Status *status, int64_t bytes, bool cancelled)
{
    memcpy((char *)status + offsetof(MPI_Status, bytes), &(uintptr_t){(uintptr_t)bytes}, sizeof(uintptr_t));
    status->cancelled = cancelled;
}

static inline int64_t status_bytes(const MPI_Status *status)
{
    uintptr_t bytes;
    memcpy(&bytes, (const char *)status + offsetof(MPI_Status, bytes), sizeof bytes);
    return (int64_t)bytes;
}

static inline bool status_cancelled(const MPI_Status *status)
{
    return status->cancelled;
}
