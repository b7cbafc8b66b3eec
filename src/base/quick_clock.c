/* Counts the CPU's cycles from the last true reading, for a short while only, and only while successive stretches have
 * had the same rate. So it needs no promise about the counter: one that jumps, changes its rate or differs between CPUs
 * is off by at most that while. */
#include "base/quick_clock.h"

#ifdef __x86_64__
enum {
    REACH = 1 << 18,        /* about 0.1 ms */
    READING_CYCLES = 1024,  /* a reading that takes longer was interrupted */
    TOLERANCE_DIVISOR = 512 /* of the rate */
};

struct quick_clock quick_clock;

int64_t quick_clock_set(void)
{
    uint64_t before = __builtin_ia32_rdtsc();
    int64_t time = clock_nanoseconds();
    uint64_t after = __builtin_ia32_rdtsc(), cycles = after - quick_clock.cycles;
    if (after - before > READING_CYCLES || cycles < REACH)
        return time;
    double measured = (double)(time - quick_clock.time) / (double)cycles * 0x1p32;
    int64_t rate = measured > 0 && measured < 0x1p40 ? (int64_t)measured : 0, change = rate - (int64_t)quick_clock.rate;
    bool is_steady = max64(change, -change) < rate / TOLERANCE_DIVISOR;
    quick_clock = (struct quick_clock){after, is_steady ? REACH : 0, time, quick_clock.latest, (uint64_t)rate};
    return time;
}
#endif
