/* The timeline's clocks: a simulated host whose clock drifts behind a network with jitter, and a counter that jumps. */
#include "base/quick_clock.h"
#include "base/shared_file.h"
#include "job/link.h"
#include "launcher/agent/root_clock.h"
#include "launcher/trace/replay.h"
#include "launcher/trace/spool.h"
#include "launcher/trace/trace_file.h"
#include "launcher/wire/loop.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { ROUNDS = 2000, LEG = 20 * MICROSECOND, LATENCY = MICROSECOND, ERROR_MAX = 200 * MICROSECOND };

struct event_base *loop;
static int64_t root_time = SECOND, host_time = 5000 * SECOND, parts_per_million, pause_time;
static bool follows_counter UNUSED;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock UNUSED, struct timespec *reading)
{
    int64_t time = host_time;
#ifdef __x86_64__
    time = follows_counter ? (int64_t)(__builtin_ia32_rdtsc() / 3) : time;
#endif
    *reading = (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
    return 0;
}

static struct event *next_question;

void channel_send(struct channel *channel UNUSED, struct control_message message UNUSED)
{
}

void loop_set_timer(struct event *timer, int milliseconds)
{
    next_question = timer;
    pause_time = (int64_t)milliseconds * MILLISECOND;
}

static void pass(int64_t time)
{
    root_time += time;
    host_time += time + time * parts_per_million / 1000000;
}

/* Every third round trip is held up on one of its legs. */
static void answer(int round)
{
    int64_t delay = round % 3 == 2 ? random() % (20 * MILLISECOND) : 0, outward = random() % 2 * delay;
    pass(LEG + random() % LEG + outward);
    struct blob blob = serialize(pass_clock_reading, &(struct clock_reading){.monotonic = root_time});
    pass(LEG + random() % LEG + delay - outward);
    root_clock_on_answer(&(struct control_message){CONTROL_CLOCK, .bytes = blob.bytes, .length = blob.length});
    free(blob.bytes);
}

static void record(int rank, enum trace_kind kind, const int64_t *fields, size_t count)
{
    uint8_t bytes[TRACE_RECORD_MAX];
    spool_append(rank, bytes, (size_t)(trace_put(bytes, kind, fields, count) - bytes));
}

static int64_t step(int rank)
{
    static int64_t latest[2];
    int64_t before = latest[rank];
    latest[rank] = rank ? host_time : root_time;
    return latest[rank] - before;
}

/* Returns when it arrives. */
static int64_t send_message(int from)
{
    record(!from, TRACE_ENTER, TRACE_FIELDS(step(!from), 0));
    record(!from, TRACE_POST, TRACE_FIELDS(0, from, from, 0, 0));
    record(from, TRACE_ENTER, TRACE_FIELDS(step(from), 0));
    record(from, TRACE_SEND, TRACE_FIELDS(0, !from, !from, 0, 0));
    pass(LATENCY);
    record(from, TRACE_EXIT, TRACE_FIELDS(step(from)));
    record(!from, TRACE_RECEIVED, TRACE_FIELDS(0, from, from, 0, 0, 0));
    record(!from, TRACE_EXIT, TRACE_FIELDS(step(!from)));
    return root_time;
}

static bool never(void)
{
    return false;
}

/* Of the next event with that phase. */
static int64_t read_time(FILE *events, const char *phase)
{
    char line[256];
    do
        assert_non_null(fgets(line, sizeof line, events));
    while (!strstr(line, phase));
    return (int64_t)(strtod(strstr(line, "\"ts\":") + strlen("\"ts\":"), NULL) * 1000 + 0.5);
}

/* Messages are much faster than the clocks can be aligned, and the drift adds up to many milliseconds. */
static void messages_keep_their_order_and_their_times(void **state UNUSED)
{
    static int64_t arrivals[ROUNDS];
    static struct launch_host host;
    spool_open(shared_file_create("spool"), 2);
    root_clock_open((struct channel *)(void *)&host, &(struct launch){.is_traced = true, .hosts = &host});
    for (int round = 0; round < ROUNDS; round++) {
        parts_per_million = round < ROUNDS / 3 ? 90 : round < 2 * ROUNDS / 3 ? -90 : random() % 181 - 90;
        answer(round);
        assert_in_range(llabs(host_time + root_clock_offset() - root_time), 0, ERROR_MAX / 4);
        record(1, TRACE_CLOCK, TRACE_FIELDS(root_clock_offset()));
        for (int rank = 0; rank < 2 && !round; rank++) {
            record(rank, TRACE_START, TRACE_FIELDS(step(rank)));
            record(rank, TRACE_THREAD, TRACE_FIELDS(0));
            record(rank, TRACE_COMM, TRACE_FIELDS(0, 0, 0));
        }
        pass(random() % (pause_time + 1) + 10 * MILLISECOND);
        arrivals[round] = send_message((int)(random() % 2));
        pass(pause_time / 2);
        event_get_callback(next_question)(-1, 0, NULL);
    }
    FILE *events = fdopen(shared_file_create("events"), "r");
    trace_file_open(dup(fileno(events)));
    spool_seal();
    replay(2, 0, root_time, never);
    spool_close();
    trace_file_close();
    rewind(events);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t sent = read_time(events, "\"ph\":\"s\""), received = read_time(events, "\"ph\":\"f\"");
        assert_true(sent < received);
        assert_in_range(received, arrivals[round] - ERROR_MAX, arrivals[round] + ERROR_MAX);
    }
    fclose(events);
}

/* As after a restart on another host, or the migration of a virtual machine. */
static void the_quick_clock_ignores_jumps_of_the_counter(void **state UNUSED)
{
#ifdef __x86_64__
    follows_counter = true;
    for (int i = 1; i < 200000; i++) {
        if (i % 20000 == 0)
            quick_clock.cycles += (uint64_t)(i % 40000 ? -i : i) << 24;
        int64_t before = clock_nanoseconds(), time = quick_clock_nanoseconds();
        assert_in_range(time, before - ERROR_MAX, clock_nanoseconds() + ERROR_MAX);
    }
#else
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(messages_keep_their_order_and_their_times),
                                       cmocka_unit_test(the_quick_clock_ignores_jumps_of_the_counter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
