/* The engines for consensus and floods, on a simulated network that keeps order only between two members. Members begin
 * at any time, die between any two sends, and leave once they have finished; each survivor hears of that at any time.
 */
#include "comm/consensus.h"
#include "comm/flood.h"

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_MEMBERS = 600, PIECE = 2, SCHEDULES = 6000, IMMORTAL = INT32_MAX };

static struct member {
    enum { WAITING, RUNNING, FINISHED } phase;
    bool is_gone, knows_gone[MOST_MEMBERS];
    int sends_left, steps;
    struct member_tree tree;

    struct consensus consensus;
    struct consensus_value input;
    bool knew_gone[MOST_MEMBERS]; /* when it began */

    struct flood flood;
    bool has_comm, is_revoked, has_early_notice;
} members[MOST_MEMBERS];

static struct event {
    enum { BEGIN, CREATE, FREE, LEAVE, NEWS, MESSAGE } kind;
    int from, to, steps;
    struct consensus_message message; /* of a flood, only the kind */
    int32_t gone[PIECE];
} events[1 << 16];

static struct simulation {
    int size, event_count, messages, steps;
    bool is_flood, has_outcome;
    struct consensus_value value;
    bool outcome_gone[MOST_MEMBERS];
} run;

static uint64_t draws;

static int below(int limit)
{
    return (int)(mix64(++draws) % (uint64_t)limit);
}

static void post(struct event event)
{
    assert_true(run.event_count < (int)COUNT_OF(events));
    events[run.event_count++] = event;
}

static void vanish(int number)
{
    if (members[number].is_gone)
        return;
    members[number].is_gone = true;
    for (int to = 0; to < run.size; to++)
        post((struct event){NEWS, .from = number, .to = to});
}

static void transmit(int from, int to, const struct consensus_message *message, const int32_t *gone)
{
    assert_int_not_equal(from, to);
    if (members[from].sends_left-- == 0)
        vanish(from);
    if (members[from].is_gone)
        return;
    struct event event = {MESSAGE, from, to, members[from].steps + 1, .message = *message};
    assert_in_range(message->count, 0, PIECE);
    for (int i = 0; i < message->count; i++)
        event.gone[i] = gone[i];
    run.messages++;
    post(event);
}

static void send_piece(struct consensus *consensus, int to, const struct consensus_message *message,
                       const int32_t *gone)
{
    transmit(consensus->tree->self, to, message, gone);
}

static void send_kind(int from, int to, int kind)
{
    transmit(from, to, &(struct consensus_message){.kind = kind}, NULL);
}

static void send_notice(struct flood *flood, int to, enum flood_kind kind)
{
    send_kind(flood->tree->self, to, kind);
}

static void begin(int number)
{
    struct member *member = &members[number];
    member->phase = RUNNING;
    member->is_revoked = true;
    member_tree_init(&member->tree, run.size, number);
    for (int other = 0; other < run.size; other++)
        if ((member->knew_gone[other] = member->knows_gone[other]))
            member_tree_remove(&member->tree, other);
    member->input = (struct consensus_value){{~(1 << number % 31), ~(1 << below(31))}, below(1000)};
    member->consensus = (struct consensus){&member->tree, member->input, PIECE, .send = send_piece};
    member->flood = (struct flood){&member->tree, .send = send_notice};
}

/* Also for one that has died in its last send: it may have returned before that message left. */
static void check_outcome(const struct proposal *outcome)
{
    bool gone[MOST_MEMBERS] = {0};
    assert_true(outcome->stage >= STAGE_PROPOSED);
    for (int i = 0; i < outcome->gone_count; i++) {
        assert_true(members[outcome->gone[i]].is_gone && (i == 0 || outcome->gone[i - 1] < outcome->gone[i]));
        gone[outcome->gone[i]] = true;
    }
    if (run.has_outcome) {
        assert_memory_equal(&run.value, &outcome->value, sizeof run.value);
        assert_memory_equal(run.outcome_gone, gone, (size_t)run.size);
        return;
    }
    run.has_outcome = true;
    run.value = outcome->value;
    memcpy(run.outcome_gone, gone, sizeof gone);
    /* It lies between the join of all that have begun, and the join of those that it does not call gone. */
    struct consensus_value least = {{~0, ~0}, INT32_MAX}, most = least;
    for (int number = 0; number < run.size; number++) {
        const struct member *member = &members[number];
        assert_true(gone[number] || member->phase != WAITING);
        for (int other = 0; !gone[number] && other < run.size; other++)
            assert_true(gone[other] || !member->knew_gone[other]);
        struct consensus_value *bounds[] = {&least, &most};
        int bounded = (member->phase != WAITING) + !gone[number];
        for (int i = 0; i < 2 && i < bounded; i++)
            *bounds[i] = (struct consensus_value){
                {bounds[i]->flags[0] & member->input.flags[0], bounds[i]->flags[1] & member->input.flags[1]},
                (int32_t)min64(bounds[i]->acknowledged, member->input.acknowledged)};
    }
    for (int side = 0; side < 2; side++)
        assert_false((run.value.flags[side] & ~most.flags[side]) || (least.flags[side] & ~run.value.flags[side]));
    assert_in_range(run.value.acknowledged, least.acknowledged, most.acknowledged);
}

static void end(struct member *member)
{
    member->phase = FINISHED;
    consensus_destroy(&member->consensus);
    member_tree_destroy(&member->tree);
}

static void follow_up(int number, bool may_leave)
{
    struct member *member = &members[number];
    if (member->phase != RUNNING || !(run.is_flood ? member->flood.is_over : member->consensus.has_decided))
        return;
    if (!run.is_flood)
        check_outcome(&member->consensus.held);
    end(member);
    if (may_leave && below(2))
        post((struct event){LEAVE, .to = number});
}

static void advance(struct member *member)
{
    if (run.is_flood)
        flood_advance(&member->flood);
    else
        consensus_advance(&member->consensus);
}

static void receive(const struct event *event)
{
    struct member *member = &members[event->to];
    member->steps = (int)max64(member->steps, event->steps);
    run.steps = (int)max64(run.steps, event->steps);
    bool is_notice = run.is_flood && event->message.kind == FLOOD_NOTICE;
    if (is_notice && member->has_comm && !member->is_revoked)
        begin(event->to);
    if (member->phase == RUNNING && run.is_flood) {
        flood_receive(&member->flood, event->from, (enum flood_kind)event->message.kind);
    } else if (member->phase == RUNNING) {
        assert_true(consensus_receive(&member->consensus, event->from, &event->message, event->gone));
    } else if (is_notice) {
        member->has_early_notice = true;
        send_kind(event->to, event->from, member->has_comm ? FLOOD_ALL_KNOW : FLOOD_ABSENT);
    } else if (!run.is_flood && consensus_is_late(&event->message)) {
        assert_int_equal(member->phase, FINISHED);
        send_kind(event->to, event->from, CONSENSUS_COMMIT);
    } else if (!run.is_flood && consensus_is_early(&event->message)) {
        assert_true(members[event->from].is_gone); /* or it would be kept for ever */
    }
}

static void happen(const struct event *event)
{
    struct member *member = &members[event->to];
    bool begins = event->kind == BEGIN && member->has_comm;
    if (event->kind == CREATE || event->kind == FREE) {
        member->has_comm = event->kind == CREATE;
        begins = member->has_comm && member->has_early_notice;
    } else if (event->kind == LEAVE) {
        vanish(event->to);
    } else if (event->kind == NEWS) {
        member->knows_gone[event->from] = true;
        if (member->phase == RUNNING) {
            member_tree_remove(&member->tree, event->from);
            advance(member);
        }
    } else if (event->kind == MESSAGE && !(member->knows_gone[event->from] && below(2))) {
        receive(event);
    } else if (event->kind == MESSAGE) { /* All that follows from that sender is lost too. */
        for (int i = 0; i < run.event_count; i++)
            if (events[i].kind == MESSAGE && events[i].from == event->from && events[i].to == event->to)
                events[i].kind = NEWS;
    }
    if (begins && member->phase == WAITING) {
        begin(event->to);
        advance(member);
    }
}

/* The caller keeps an early message until the member begins. */
static bool can_happen(const struct event *event)
{
    const struct member *member = &members[event->to];
    return run.is_flood || event->kind != MESSAGE || member->phase != WAITING || member->is_gone ||
           !consensus_is_early(&event->message);
}

static int oldest_alike(int index)
{
    for (int i = 0; events[index].kind == MESSAGE && i < index; i++)
        if (events[i].kind == MESSAGE && events[i].from == events[index].from && events[i].to == events[index].to)
            return i;
    return index;
}

/* `window` limits how far an event may overtake others. With 1, all messages take equally long. */
static void simulate(int window, bool may_leave)
{
    int news_delay = 1 + below(2) * below(20);
    while (run.event_count) {
        int index = oldest_alike(below((int)min64(run.event_count, window)));
        struct event event = events[index];
        if (!can_happen(&event) || (event.kind == NEWS && below(news_delay)))
            continue;
        memmove(events + index, events + index + 1, (size_t)(--run.event_count - index) * sizeof event);
        if (members[event.to].is_gone)
            continue;
        happen(&event);
        follow_up(event.to, may_leave);
        if (members[event.to].sends_left == 0 && below(4) == 0) /* between two sends */
            vanish(event.to);
    }
}

static void prepare(int size, bool is_flood)
{
    run = (struct simulation){.size = size, .is_flood = is_flood};
    memset(members, 0, (size_t)size * sizeof *members);
    for (int number = 0; number < size; number++) {
        members[number].sends_left = IMMORTAL;
        members[number].has_comm = true;
    }
}

/* Roots die most often, as they matter most. */
static void prepare_with_deaths(bool is_flood)
{
    prepare(below(20) ? 1 + below(20) : 60 + below(20), is_flood);
    for (int deaths = below(1 + (int)min64(run.size, 12)), lowest = 0; deaths > 0; deaths--) {
        int victim = below(2) ? lowest++ : below(run.size);
        members[victim].sends_left = below(1 + below(4 * (int)min64(run.size, 12)));
        if (below(5) == 0)
            vanish(victim);
    }
}

static void conclude(void)
{
    bool must_know = false;
    for (int number = 0; number < run.size; number++)
        must_know |= members[number].phase == FINISHED || (members[number].is_revoked && !members[number].is_gone);
    for (struct member *member = members; member < members + run.size; member++) {
        if (!member->is_gone && member->has_comm && (must_know || !run.is_flood))
            assert_int_equal(member->phase, FINISHED);
        if (member->phase == RUNNING) {
            assert_true(member->is_gone);
            end(member);
        }
    }
}

static void all_decide_alike(void **state UNUSED)
{
    for (int schedule = 0; schedule < SCHEDULES; schedule++) {
        prepare_with_deaths(false);
        for (int number = 0; number < run.size; number++)
            post((struct event){BEGIN, .to = number});
        simulate(INT32_MAX, run.size < 20 && below(2));
        conclude();
    }
}

static void all_learn_of_a_flood(void **state UNUSED)
{
    for (int schedule = 0; schedule < SCHEDULES; schedule++) {
        prepare_with_deaths(true);
        for (int number = 0, odd = 1 + below(8); number < run.size; number++) {
            int fate = below(odd) ? -1 : below(3); /* It is made late, or never, or is freed. */
            members[number].has_comm = fate != 0 && fate != 1;
            if (fate == 0 || fate == 2)
                post((struct event){fate ? FREE : CREATE, .to = number});
        }
        for (int origins = 1 + below(2) * below(run.size); origins > 0; origins--)
            post((struct event){BEGIN, .to = below(run.size)});
        simulate(INT32_MAX, run.size < 20 && below(2));
        conclude();
    }
}

/* Some members, the first among them, have died beforehand. */
static void steps_are_logarithmic(void **state UNUSED)
{
    for (int size = 2; size <= MOST_MEMBERS; size += 1 + size / 3) {
        int levels = 0;
        for (int covered = 1; covered < size; covered *= MEMBER_TREE_RADIX)
            levels++;
        for (int variant = 0; variant < 4; variant++) {
            int dead = variant / 2 * (int)min64(PIECE, size - 1), living = size - dead;
            prepare(size, variant % 2);
            for (int number = 0; number < size; number++) {
                members[number].is_gone = number < dead;
                memset(members[number].knows_gone, true, (size_t)dead);
                if (!run.is_flood || number == size - 1)
                    post((struct event){BEGIN, .to = number});
            }
            simulate(1, false);
            conclude();
            assert_int_equal(run.messages, 4 * (living - 1));
            assert_in_range(run.steps, 0, 4 * levels);
        }
    }
}

int main(void)
{
    const char *seed = getenv("SEED");
    draws = seed ? strtoull(seed, NULL, 10) << 32 : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(all_decide_alike), cmocka_unit_test(all_learn_of_a_flood),
                                       cmocka_unit_test(steps_are_logarithmic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
