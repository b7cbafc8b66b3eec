/* Seeded programs take a passive-target lock on a simulated clock. It excludes, and every request is granted in bounded
 * time, also when a shared holder leaves only after a newcomer has got in. */
#include "window/lock_queue.h"

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_RANKS = 100, PROGRAMS = 300, STEPS = 2000 };
#define NEVER INT64_MAX

static struct member {
    enum { IDLE, WAITING, HOLDING } stage;
    bool exclusive;
    int64_t due, asked_at;
} members[MOST_RANKS];

static struct lock_queue *queue;
static int size, granted[MOST_RANKS];
static int64_t now, longest_epoch;
static uint64_t draws;

static int64_t below(int64_t limit)
{
    return (int64_t)(mix64(++draws) % (uint64_t)limit);
}

static void begin(int ranks)
{
    size = ranks;
    free(queue);
    queue = allocate_zeroed(1, lock_queue_bytes(size));
    memset(members, 0, sizeof members);
    now = SECOND;
}

static void note_grants(const struct grants *grants)
{
    for (int i = 0; i < grants->count; i++) {
        struct member *member = &members[grants->ranks[i]];
        assert_int_equal(member->stage, WAITING);
        member->stage = HOLDING;
        member->due = now + 1 + below(longest_epoch);
    }
    int holders = 0, exclusive = 0, waiters = 0;
    for (int rank = 0; rank < size; rank++) {
        holders += members[rank].stage == HOLDING;
        exclusive += members[rank].stage == HOLDING && members[rank].exclusive;
        waiters += members[rank].stage == WAITING;
        assert_int_equal(lock_queue_has_waiter(queue, rank), members[rank].stage == WAITING);
    }
    assert_true(!exclusive || holders == 1);
    assert_true(holders || !waiters);
}

/* Takes the rank's next step: it asks, insists or leaves. */
static void step(int rank, bool gives_up)
{
    struct member *member = &members[rank];
    struct grants grants = {granted, 0};
    if (member->stage == IDLE) {
        int64_t delay = lock_queue_request(queue, rank, member->exclusive, now, &grants);
        *member = (struct member){WAITING, member->exclusive, delay ? now + delay : NEVER, now};
    } else if (member->stage == WAITING && !gives_up) {
        lock_queue_insist(queue, rank, now, &grants);
        member->due = NEVER;
    } else {
        lock_queue_leave(queue, rank, &grants);
        member->stage = IDLE;
        member->due = now;
    }
    note_grants(&grants);
}

/* An exclusive waiter may come after all others, and each of them after some 20 pauses. */
static void nobody_starves(void **state UNUSED)
{
    for (int program = 0; program < PROGRAMS; program++) {
        begin(2 + (int)below(program % 10 ? 6 : MOST_RANKS - 1));
        longest_epoch = (int64_t)MICROSECOND << below(20);
        int64_t exclusive_share = below(5), writers = below(2) ? size : 1;
        for (int i = 0; i < STEPS; i++) {
            int next = 0;
            for (int rank = 0; rank < size; rank++)
                next = members[rank].due < members[next].due ? rank : next;
            assert_true(members[next].due != NEVER);
            now = max64(now, members[next].due);
            for (int rank = 0; rank < size; rank++) {
                int64_t epochs = members[rank].exclusive ? 25 * writers : 5;
                assert_true(members[rank].stage != WAITING ||
                            now - members[rank].asked_at <= epochs * longest_epoch + FIRST_PAUSE * writers);
            }
            if (members[next].stage == IDLE)
                members[next].exclusive = next >= size - writers && below(4) < exclusive_share;
            step(next, false);
            int quitter = (int)below(size);
            if (members[quitter].stage == WAITING && below(200) == 0)
                step(quitter, true);
        }
    }
}

static void share(int rank)
{
    step(rank, false);
    if (members[rank].stage == WAITING) {
        assert_true(members[rank].due != NEVER);
        now = members[rank].due;
        step(rank, false);
    }
    assert_int_equal(members[rank].stage, HOLDING);
}

/* Returns the time that the shared holders have lost to the exclusive waiter. */
static int64_t time_lost(bool hands_over, int64_t work)
{
    begin(3);
    longest_epoch = 1;
    share(0);
    members[2].exclusive = true;
    step(2, false);
    for (int round = 0; round < STEPS; round++) {
        int newcomer = hands_over && round % 2 ? 0 : 1;
        share(newcomer);
        step(hands_over ? !newcomer : newcomer, false);
        now += work;
    }
    step(0, false);
    assert_int_equal(members[2].stage, HOLDING);
    return now - SECOND - STEPS * work;
}

static void holders_may_depend_on_newcomers(void **state UNUSED)
{
    for (int64_t work = MICROSECOND; work < 10 * SECOND; work *= 10) {
        assert_int_equal(time_lost(false, work), FIRST_PAUSE);
        assert_in_range(time_lost(true, work), FIRST_PAUSE, FIRST_PAUSE + 2 * work * STEPS);
    }
}

int main(void)
{
    const char *seed = getenv("SEED");
    draws = seed ? strtoull(seed, NULL, 10) << 32 : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(nobody_starves),
                                       cmocka_unit_test(holders_may_depend_on_newcomers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
