/* The names under which programs find a function. */
#pragma once

#include "base/compiler.h"

#define FORTRAN_ALIAS(function, name) extern __typeof__(function) name EXPORTED __attribute__((weak, alias(#function)))

/* Gives an exported function a name that no other file can take, and that no debugger shows. */
#define FORTRAN_LOCAL_NAME(function) \
    static __typeof__(function) local_##function __asm__(".L" #function) UNUSED __attribute__((alias(#function)))

static inline ALWAYS_INLINE bool fortran_addresses_differ(uintptr_t bound, uintptr_t local)
{
    __asm__("" : "+r"(local)); /* or clang takes two names for two functions */
    return bound != local;
}

/* Whether the loader has bound the function's name to another, which is a profiler's. */
#define FORTRAN_IS_TAKEN(function) \
    unlikely(fortran_addresses_differ((uintptr_t)(function), (uintptr_t)local_##function))
