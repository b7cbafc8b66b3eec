/* The monotonic clock. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <time.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };
#define SECOND ((int64_t)1000 * MILLISECOND)

/* After a restart from a checkpoint, this makes the clock go on from where it was, whatever the new host's says. */
extern HIDDEN _Atomic int64_t clock_shift;

/* It wraps, since a file may have any date. */
static inline int64_t nanoseconds_of(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * (uint64_t)SECOND + (uint64_t)time.tv_nsec);
}

static inline int64_t clock_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return nanoseconds_of(now) + atomic_load_explicit(&clock_shift, memory_order_relaxed);
}

/* Accurate to a few milliseconds, and several times cheaper. */
static inline int64_t clock_coarse_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return nanoseconds_of(now) + atomic_load_explicit(&clock_shift, memory_order_relaxed);
}
