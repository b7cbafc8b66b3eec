/* The roster's protocol on a simulated network. Ranks start, finalize and exit; they and whole hosts are killed
 * after any step; lines break; and messages take any time, or are lost with their sender. */
#include "bootstrap/survival/roster.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MOST = 9, QUEUE = 256, RUNS = 4000 };

struct wire {
    bool is_wanted, is_up;
    int count;
    struct {
        enum control_kind kind;
        size_t length;
        char bytes[MOST * 8];
    } queue[QUEUE];
};

static struct node {
    struct job_roster roster;
    enum { STARTING, RUNNING, FINALIZING, FINALIZED } stage;
    bool is_gone, is_settled, is_changed, is_named;
    int told_dead[MOST];
} nodes[MOST];
static struct wire wires[MOST][MOST];
static int size, hosts[MOST];
static uint64_t seed;

static int draw(int bound)
{
    return (int)(mix64(++seed) % (uint64_t)bound);
}

static bool has_line(struct job_roster *roster, int rank)
{
    wires[roster->self][rank].is_wanted = true;
    return wires[roster->self][rank].is_up;
}

static void send(struct job_roster *roster, int rank, struct control_message message)
{
    struct wire *wire = &wires[roster->self][rank];
    assert_true(wire->is_up && wire->count < QUEUE && message.length <= sizeof wire->queue->bytes);
    wire->queue[wire->count].kind = message.kind;
    wire->queue[wire->count].length = message.length;
    memcpy(wire->queue[wire->count++].bytes, message.bytes, message.length);
}

static void on_gone(struct job_roster *roster, int rank)
{
    assert_true(nodes[rank].is_gone);
    if (roster->entries[rank].state == ROSTER_LEFT) {
        assert_true(nodes[rank].stage >= FINALIZING);
        return;
    }
    assert_int_not_equal(nodes[rank].stage, FINALIZED);
    assert_int_equal(nodes[roster->self].told_dead[rank]++, 0);
}

/* A death is named again only if all who knew that it had been named have gone. */
static void name_death(struct job_roster *roster UNUSED, int rank)
{
    for (int other = 0; other < size; other++)
        assert_true(nodes[other].is_gone || nodes[other].roster.entries[rank].state != ROSTER_NAMED);
    nodes[rank].is_named = true;
}

static void end(int rank)
{
    nodes[rank].is_gone = true;
    for (int other = 0; other < size; other++)
        wires[rank][other].count = draw(wires[rank][other].count + 1);
}

static void advance(struct node *node)
{
    node->is_changed = false;
    node->is_settled = roster_advance(&node->roster);
    if (!node->is_settled || (node->stage != STARTING && node->stage != FINALIZING))
        return;
    node->stage++;
    for (int rank = 0; rank < size; rank++)
        assert_true(nodes[rank].is_gone ||
                    nodes[rank].roster.entries[node->roster.self].state >= (node->stage == RUNNING ? 1 : 2));
}

/* Returns whether anything could happen on that line. */
static bool step(int from, int to)
{
    struct wire *wire = &wires[from][to];
    struct node *sender = &nodes[from], *receiver = &nodes[to];
    if (from == to) {
        if (sender->is_gone || !sender->is_changed)
            return false;
        advance(sender);
    } else if (wire->count && !receiver->is_gone) {
        roster_on_message(
            &receiver->roster, from,
            &(struct control_message){wire->queue->kind, .bytes = wire->queue->bytes, wire->queue->length});
        memmove(wire->queue, wire->queue + 1, (size_t)--wire->count * sizeof *wire->queue);
        receiver->is_changed = true;
    } else if (wire->is_wanted && !sender->is_gone && receiver->is_gone) {
        wire->is_wanted = wire->is_up = false;
        roster_on_gone(&sender->roster, to);
        sender->is_changed = true;
    } else if (wire->is_wanted && !sender->is_gone && !wire->is_up) {
        wire->is_up = sender->is_changed = true;
        roster_on_line(&sender->roster, to);
    } else {
        return false;
    }
    return true;
}

static void disturb(int rank)
{
    struct node *node = &nodes[rank];
    struct wire *wire = &wires[rank][draw(size)];
    int choice = draw(16);
    if (node->is_gone)
        return;
    if (choice == 0) {
        for (int other = 0; other < size; other++)
            if (hosts[other] == hosts[rank])
                end(other);
    } else if (choice < 3 || node->stage == FINALIZED) {
        end(rank);
    } else if (choice < 6) {
        wire->is_up = false;
        wire->count = 0;
    } else if (node->stage == RUNNING) {
        node->stage = FINALIZING;
        node->is_changed = true;
        roster_raise(&node->roster, rank, 2);
    }
}

static void start_job(void)
{
    size = 1 + draw(MOST);
    int host_count = 1 + draw(size);
    for (int rank = 0; rank < size; rank++) {
        hosts[rank] = draw(host_count);
        nodes[rank] = (struct node){{rank, size, host_count, hosts, has_line, send, on_gone, .name_death = name_death},
                                    .is_changed = true};
        roster_open(&nodes[rank].roster);
        roster_raise(&nodes[rank].roster, rank, 1);
        for (int other = 0; other < size; other++) {
            wires[rank][other].is_wanted = wires[rank][other].is_up = false;
            wires[rank][other].count = 0;
        }
    }
}

static void run_until_quiet(void)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int pair = 0; pair < size * size; pair++)
            has_moved |= step(pair / size, pair % size);
    }
}

static void check_survivor(const struct node *node)
{
    assert_true(node->is_settled);
    assert_true(node->stage == RUNNING || node->stage == FINALIZED);
    for (int rank = 0; rank < size; rank++) {
        const struct node *other = &nodes[rank];
        assert_int_equal(roster_has_gone(&node->roster, rank), other->is_gone);
        assert_true(other->is_gone || other->roster.digest == node->roster.digest);
        if (other->is_gone && other->stage < FINALIZING)
            assert_int_equal(node->told_dead[rank], 1);
        if (node->told_dead[rank])
            assert_true(other->is_named);
    }
}

static void survivors_agree(void **state UNUSED)
{
    for (uint64_t run = 0; run < RUNS; run++) {
        seed = run << 32;
        start_job();
        for (int events = draw(4 * size); events > 0; events--) {
            for (int steps = draw(1 << draw(11)); steps > 0; steps--)
                step(draw(size), draw(size));
            disturb(draw(size));
        }
        run_until_quiet();
        for (int rank = 0; rank < size; rank++)
            if (!nodes[rank].is_gone)
                check_survivor(&nodes[rank]);
        for (int rank = 0; rank < size; rank++)
            roster_close(&nodes[rank].roster);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(survivors_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
