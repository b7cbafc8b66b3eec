/* When a rank spins, when it yields and when it sleeps, on a simulated clock and scheduler. */
#include "message/core/backoff.h"

#include "base/clock.h"
#include "base/settings.h"
#include "job/job.h"
#include "transport/shm/shm.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>

#include <cmocka.h>

enum { CPU = 3, WAITS = 10000, TURN_OF_RANKS = 10 * MICROSECOND, TIME_SLICE = 3 * MILLISECOND };

static int64_t now = SECOND, yield_time;
static int64_t time_of_reading, busy_time, lost_time;
static int yields, clock_readings;
static bool is_busy, is_preempted_briefly;

int sched_getcpu(void)
{
    return CPU;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int getrusage(__rusage_who_t who UNUSED, struct rusage *usage)
{
    *usage = (struct rusage){.ru_nivcsw = (long)(busy_time / TIME_SLICE / 2)};
    return 0;
}

int sched_yield(void)
{
    yields++;
    now += yield_time;
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *reading)
{
    clock_readings++;
    now += time_of_reading;
    busy_time += is_busy || is_preempted_briefly ? time_of_reading : 0;
    lost_time += is_busy ? time_of_reading / 2 : 0;
    int64_t time = clock == CLOCK_THREAD_CPUTIME_ID ? now - lost_time : now;
    *reading = (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
    return 0;
}

/* Each of these waits ends after one step. */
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

static int fit_the_cpus(void **state UNUSED)
{
    static struct shm_commons commons;
    static struct shm_queue queue;
    shm_host = (struct shm_segment){.own = &queue, .commons = &commons};
    job.oversubscribed = false;
    settings.spin_time = 4000;
    time_of_reading = MICROSECOND;
    yield_time = TURN_OF_RANKS;
    backoff_policy = (struct backoff_policy){0};
    backoff_start();
    return 0;
}

/* Waits in vain for a quarter of a second in all. Returns how many microseconds the last wait took to fall asleep. */
static int64_t time_to_sleep(void)
{
    int64_t start = now;
    yields = 0;
    lock_acquire();
    for (int64_t end = now + SECOND / 4; now < end;) {
        start = now;
        for (struct backoff backoff = {0}; backoff_spend(&backoff);)
            continue;
    }
    lock_release();
    return (now - start) / MICROSECOND;
}

static void sleeps_early_on_a_busy_cpu_and_never_yields(void **state UNUSED)
{
    for (int turn = 0; turn < 4; turn++) {
        is_busy = turn == 1;
        is_preempted_briefly = turn == 2;
        int64_t waited = time_to_sleep();
        assert_in_range(waited, is_busy ? 10 : 4000, is_busy ? 100 : 4010);
        assert_int_equal(yields, 0);
    }
}

static void yields_only_while_a_peer_shares_the_cpu(void **state UNUSED)
{
    lock_acquire();
    for (int i = 0; i < 100; i++) {
        shm_host.commons->last_waiters[CPU] = 2; /* member 1 has waited here */
        yields = 0;
        struct backoff backoff = {0};
        while (!yields)
            assert_true(backoff_spend(&backoff));
        assert_true(i < 10 || backoff.spins == 1);
    }
    lock_release();
    time_to_sleep();
    assert_in_range(yields, 0, 100);
    assert_true(backoff_policy.spins > 0);
}

static void an_oversubscribed_rank_with_sockets_soon_sleeps(void **state UNUSED)
{
    job.oversubscribed = true;
    backoff_start();
    assert_in_range(time_to_sleep(), 4000, 4100);
    transports.sockets = 1;
    assert_in_range(time_to_sleep(), 100, 300);
    transports.sockets = 0;
}

static void a_rank_that_only_polls_shows_where_it_runs(void **state UNUSED)
{
    shm_host.commons->last_waiters[CPU] = 2;
    lock_acquire();
    for (int i = 0; i < 1000; i++)
        backoff_poll_failed();
    lock_release();
    assert_int_equal(shm_host.commons->last_waiters[CPU], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yields_only_while_nobody_hogs_the_cpu),
        cmocka_unit_test_setup(sleeps_early_on_a_busy_cpu_and_never_yields, fit_the_cpus),
        cmocka_unit_test_setup(an_oversubscribed_rank_with_sockets_soon_sleeps, fit_the_cpus),
        cmocka_unit_test_setup(a_rank_that_only_polls_shows_where_it_runs, fit_the_cpus),
        cmocka_unit_test_setup(yields_only_while_a_peer_shares_the_cpu, fit_the_cpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
