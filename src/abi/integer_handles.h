/* What the standard ABI and MPICH's share: a handle is an integer, and that of a new object is its slot. */
#pragma once

static inline uint8_t abi_hash(uintptr_t handle)
{
    return (uint8_t)handle;
}

static inline uintptr_t abi_handle(size_t slot)
{
    return slot;
}

static inline int abi_handle_to_int(uintptr_t handle, uintptr_t null UNUSED)
{
    return (int)handle;
}

static inline uintptr_t abi_handle_from_int(int integer, uintptr_t null UNUSED)
{
    return (uintptr_t)integer;
}
