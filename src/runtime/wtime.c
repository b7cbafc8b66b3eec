/* The program's clock. It counts from when the job's first rank on this host started MPI, since programs keep its
 * readings in floats. A process that reads it before it starts MPI counts from that reading, so that it never jumps. */
#include "runtime/environment.h"

#include "base/clock.h"
#include "job/job.h"
#include "object/attribute.h"
#include "transport/shared_memory.h"

#include <float.h>
#include <math.h>

static _Atomic int64_t origin; /* 0 until it is fixed, and during a checkpoint */

/* The program's threads run on after a restart, before the clock has been set. So they read a clock that stands. */
static struct {
    _Atomic int64_t origin, stands_at; /* 0 before the first checkpoint */
    int64_t began, began_by_calendar;
    int64_t gap; /* the time that a restart leaves out, by this process's count; 0 if the job has only gone on */
    atomic_bool origins_differ;
} paused;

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

static int64_t calendar_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds_of(now);
}

void wtime_suspend(void)
{
    paused.origins_differ = *attribute_clocks_differ || job.local_size < job.size;
    attribute_clocks_differ = &paused.origins_differ;
    paused.stands_at = 0;
    paused.origin = origin;
    origin = 0;
    propose(&paused.stands_at, clock_nanoseconds());
    paused.began = clock_nanoseconds();
    paused.began_by_calendar = calendar_nanoseconds();
}

void wtime_set_clock(bool is_restart)
{
    paused.gap = 0;
    if (!is_restart)
        return;
    clock_shift += paused.began - clock_nanoseconds();
    paused.gap = max64(1, calendar_nanoseconds() - paused.began_by_calendar);
}

/* A host's ranks all leave out the shortest of their gaps, so clocks that agreed still do. In a segment that is made
 * after a checkpoint, the place of the origin is free for it. */
void wtime_propose(void)
{
    _Atomic int64_t *shortest = &shared_memory_clock()->origin;
    for (int64_t held = 0; paused.gap && (!held || paused.gap < held);)
        if (atomic_compare_exchange_strong(shortest, &held, paused.gap))
            break;
}

void wtime_resume(void)
{
    if (paused.gap)
        clock_shift += paused.gap - shared_memory_clock()->origin;
    origin = paused.origin;
}

static COLD int64_t elapsed_without_origin(void)
{
    int64_t now = clock_nanoseconds();
    if (paused.origin)
        return propose(&paused.stands_at, now) - paused.origin;
    return max64(0, now - propose(&origin, now));
}

/* The origin is read twice, since a checkpoint may begin or end in between. */
double wtime_now(void)
{
    for (int64_t start; likely(start = atomic_load_explicit(&origin, memory_order_acquire));) {
        int64_t now = clock_nanoseconds();
        if (likely(atomic_load_explicit(&origin, memory_order_relaxed)))
            return (double)(now - start) / (double)SECOND;
    }
    return (double)elapsed_without_origin() / (double)SECOND;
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
