/* When a crowded rank yields and when it sleeps, on a simulated clock. Every wait here ends after one step. */
#include "message/core/backoff.h"

#include "base/clock.h"
#include "base/settings.h"
#include "job/job.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { WAITS = 10000, TURN_OF_RANKS = 10 * MICROSECOND, TIME_SLICE = 3 * MILLISECOND };

static int64_t now = SECOND, yield_time;
static int yields, clock_readings;

int sched_yield(void)
{
    yields++;
    now += yield_time;
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock UNUSED, struct timespec *reading)
{
    clock_readings++;
    *reading = (struct timespec){.tv_sec = (time_t)(now / SECOND), .tv_nsec = (long)(now % SECOND)};
    return 0;
}

static void wait_often(int64_t time_of_each_yield)
{
    yield_time = time_of_each_yield;
    yields = clock_readings = 0;
    lock_acquire();
    for (int i = 0; i < WAITS; i++)
        backoff_spend(&(struct backoff){0});
    lock_release();
}

static void yields_only_while_nobody_hogs_the_cpu(void **state UNUSED)
{
    job.oversubscribed = true;
    settings.spin_time = 100;
    backoff_start();

    wait_often(TURN_OF_RANKS);
    assert_int_equal(yields, WAITS);
    assert_in_range(clock_readings, 0, WAITS / 10);

    wait_often(TIME_SLICE);
    assert_in_range(yields, 0, WAITS / 100);

    wait_often(TURN_OF_RANKS);
    assert_in_range(yields, WAITS * 9 / 10, WAITS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(yields_only_while_nobody_hogs_the_cpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
