/* The monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };
#define SECOND ((int64_t)1000 * MILLISECOND)

static inline int64_t clock_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Accurate to a few milliseconds, and several times cheaper. */
static inline int64_t clock_coarse_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
