/* The program's clock. It counts from when the job's first rank on this host started MPI, since programs keep its
 * readings in floats. A process that reads it before it starts MPI counts from that reading, so that it never jumps. */
#include "runtime/environment.h"

#include "base/clock.h"
#include "job/job.h"
#include "object/attribute.h"
#include "transport/shared_memory.h"

#include <float.h>
#include <math.h>

static _Atomic int64_t origin; /* 0 until it is fixed */

/* Stores the proposal if `place` is empty, and returns what it then holds. */
static int64_t propose(_Atomic int64_t *place, int64_t proposal)
{
    int64_t held = 0;
    return atomic_compare_exchange_strong(place, &held, proposal) ? proposal : held;
}

void wtime_start(void)
{
    host_clock *shared = shared_memory_clock();
    int64_t own = origin, common = propose(&shared->origin, own ? own : clock_nanoseconds());
    propose(&origin, common);
    if (own && job.local_size > 1)
        shared->origins_differ = true;
    attribute_clocks_differ = &shared->origins_differ;
}

double wtime_now(void)
{
    int64_t now = clock_nanoseconds(), start = atomic_load_explicit(&origin, memory_order_relaxed);
    return (double)(now - (likely(start) ? start : propose(&origin, now))) / (double)SECOND;
}

/* After weeks, a double is coarser than the clock. */
double wtime_tick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution);
    int exponent;
    frexp(origin ? wtime_now() : 0, &exponent);
    double of_clock = (double)resolution.tv_nsec / (double)SECOND, of_double = ldexp(1, exponent - DBL_MANT_DIG);
    return of_clock > of_double ? of_clock : of_double;
}
