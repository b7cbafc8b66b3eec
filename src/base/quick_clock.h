/* clock_nanoseconds() at a third of its cost, to within about 100 ns, for timing every call (rows "call: ..."). The
 * library's lock guards it. */
#pragma once

#include "base/clock.h"

#ifdef __x86_64__
struct quick_clock {
    uint64_t cycles, reach; /* at the last true reading; for how many more it serves */
    int64_t time, latest;
    uint64_t rate; /* nanoseconds in 2^32 cycles */
};

extern HIDDEN struct quick_clock quick_clock;

int64_t quick_clock_set(void);

static inline int64_t quick_clock_nanoseconds(void)
{
    uint64_t cycles = __builtin_ia32_rdtsc() - quick_clock.cycles;
    int64_t time = likely(cycles < quick_clock.reach) ? quick_clock.time + (int64_t)(cycles * quick_clock.rate >> 32)
                                                      : quick_clock_set();
    return quick_clock.latest = max64(quick_clock.latest, time);
}
#else
static inline int64_t quick_clock_nanoseconds(void)
{
    return clock_nanoseconds();
}
#endif
