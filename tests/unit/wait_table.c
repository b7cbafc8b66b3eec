/* The proof of a deadlock against a model of ranks that sleep, wake and signal, and the picture of many ranks. */
#include "launcher/monitor/wait_table.h"
#include "base/clock.h"
#include "launcher/monitor/wait_graph.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 4, CROWD = 1000 };

struct model_rank {
    struct wait_report wait_report;
    int pending; /* signals on their way to it */
};

static void release(struct wait_table *table)
{
    for (int rank = 0; rank < table->size; rank++)
        wait_table_record_end(table, rank);
    free(table->ranks);
}

/* Returns whether the rank has something to tell. */
static bool step(struct model_rank *ranks, struct model_rank *own, uint64_t choice)
{
    struct wait_report *wait_report = &own->wait_report;
    if (wait_report->state == WAIT_COMPUTING && choice % 3 == 0) {
        wait_report->signals_sent++;
        ranks[choice / 3 % RANKS].pending++;
        return false;
    }
    bool wakes = wait_report->state == WAIT_ASLEEP;
    if (wakes && !own->pending)
        return false;
    wait_report->signals_received += (uint64_t)own->pending;
    own->pending = 0;
    wait_report->state = wakes ? WAIT_COMPUTING : WAIT_ASLEEP;
    wait_report->is_certain = !wakes;
    return true;
}

static void a_deadlock_is_proven_just_when_there_is_one(void **state UNUSED)
{
    int deadlocks = 0;
    for (uint64_t trial = 0, seed = 0; trial < 2000; trial++) {
        struct model_rank ranks[RANKS] = {0};
        struct wait_table table;
        wait_table_init(&table, RANKS);
        bool is_stuck = false;
        for (int steps = 0; steps < 40 && !is_stuck; steps++) {
            int rank = (int)((seed = mix64(seed + 1)) % RANKS);
            if (step(ranks, &ranks[rank], seed / RANKS))
                wait_table_record(&table, rank, &ranks[rank].wait_report, 0);
            is_stuck = true;
            for (int i = 0; i < RANKS; i++)
                is_stuck &= ranks[i].wait_report.state == WAIT_ASLEEP && !ranks[i].pending;
            assert_int_equal(wait_table_is_deadlock(&table), is_stuck);
        }
        deadlocks += is_stuck;
        release(&table);
    }
    assert_in_range(deadlocks, 100, 1990);
}

/* Each rank counts what it has traded with each other one, and learns of deaths late. The dead never report again. */
struct survivor {
    int sent[RANKS], received[RANKS], known_ends;
    bool is_asleep, is_dead;
};

static void report_survivor(struct wait_table *table, const struct survivor *ranks, int rank, const int *dead)
{
    const struct survivor *own = &ranks[rank];
    struct wait_report wait_report = {own->is_asleep, own->is_asleep, .known_ends = own->known_ends};
    for (int peer = 0; peer < RANKS; peer++) {
        bool is_left_out = false;
        for (int i = 0; i < own->known_ends; i++)
            is_left_out |= dead[i] == peer;
        wait_report.signals_sent += is_left_out ? 0 : (uint64_t)own->sent[peer];
        wait_report.signals_received += is_left_out ? 0 : (uint64_t)own->received[peer];
    }
    wait_table_record(table, rank, &wait_report, 0);
    table->ranks[rank].round = 1;
}

static bool are_stuck(const struct survivor *ranks, int deaths)
{
    bool is_stuck = true;
    for (int rank = 0; rank < RANKS; rank++)
        for (int peer = 0; peer < RANKS && !ranks[rank].is_dead; peer++)
            is_stuck &= ranks[rank].is_asleep && ranks[rank].known_ends == deaths &&
                        (ranks[peer].is_dead || ranks[peer].sent[rank] == ranks[rank].received[peer]);
    return is_stuck;
}

static void survivors_are_proven_deadlocked_just_when_they_are(void **state UNUSED)
{
    int deadlocks = 0;
    for (uint64_t trial = 0, seed = 0; trial < 4000; trial++) {
        struct survivor ranks[RANKS] = {0};
        int dead[RANKS], deaths = 0;
        struct wait_table table;
        wait_table_init(&table, RANKS);
        for (int steps = 0; steps < 100 && !are_stuck(ranks, deaths); steps++) {
            int rank = (int)((seed = mix64(seed + 1)) % RANKS), peer = (int)(seed >> 8) & (RANKS - 1);
            int choice = (int)(seed >> 16 & 15);
            struct survivor *own = &ranks[rank];
            if (own->is_dead)
                continue;
            if (choice == 0 && deaths < RANKS - 1) {
                own->is_dead = true;
                dead[deaths++] = rank;
                wait_table_record_notice(&table, rank, 1);
                if (peer % 2) /* Otherwise its script goes on. */
                    wait_table_record_end(&table, rank);
            } else if (!own->is_asleep && choice < 7) {
                own->sent[peer]++;
            } else if (!own->is_asleep) {
                own->is_asleep = true;
                report_survivor(&table, ranks, rank, dead);
            } else if (choice % 2 ? own->known_ends < deaths : own->received[peer] < ranks[peer].sent[rank]) {
                ++*(choice % 2 ? &own->known_ends : &own->received[peer]);
                own->is_asleep = false;
                report_survivor(&table, ranks, rank, dead);
            }
            assert_int_equal(wait_table_is_deadlock(&table), are_stuck(ranks, deaths));
        }
        if (deaths && are_stuck(ranks, deaths)) {
            deadlocks++;
            for (int rank = 0; rank < RANKS; rank++)
                wait_table_record_sentence(&table, rank);
            assert_false(wait_table_is_deadlock(&table));
        }
        release(&table);
    }
    assert_in_range(deadlocks, 200, 3990);
}

static void a_rank_that_stops_polling_ends_the_stall(void **state UNUSED)
{
    struct wait_table table;
    wait_table_init(&table, 2);
    wait_table_record(&table, 0, &(struct wait_report){WAIT_ASLEEP, .waited_ms = 500}, 0);
    wait_table_record(&table, 1, &(struct wait_report){WAIT_POLLING, .waited_ms = 2000}, 9 * SECOND);
    int straggler;
    assert_int_equal(wait_table_stalled_ms(&table, 10 * SECOND, &straggler), 3000);
    assert_int_equal(straggler, NOBODY);
    assert_in_range(wait_table_stalled_ms(&table, 20 * SECOND, &straggler), 11000, 11001);
    assert_int_equal(straggler, 1);
    wait_table_record(&table, 0, &(struct wait_report){.state = WAIT_COMPUTING}, 20 * SECOND);
    assert_int_equal(wait_table_stalled_ms(&table, 30 * SECOND, &straggler), 0);
    wait_table_record_end(&table, 0);
    assert_int_equal(wait_table_stalled_ms(&table, 30 * SECOND, &straggler), 0);
    release(&table);
}

static const char *host_of(int rank)
{
    return rank < CROWD / 2 ? "left" : "right";
}

static char *locate(const char *program UNUSED, uint64_t offset UNUSED)
{
    return NULL;
}

static void a_crowd_fits_a_screen(void **state UNUSED)
{
    for (int calls = 1; calls <= CROWD; calls *= 10) {
        struct wait_table table;
        wait_table_init(&table, CROWD);
        for (int rank = 0; rank < CROWD; rank++) {
            struct wait_report wait_report = {WAIT_ASLEEP, .peer = (rank + 7) % CROWD, .site_offset = rank % calls,
                                              .call = "MPI_Recv", .near_miss = "has another message"};
            snprintf(wait_report.subject, sizeof wait_report.subject, "for tag %d from", rank);
            wait_table_record(&table, rank, &wait_report, 0);
        }
        char *picture = wait_graph_draw(&table, &(struct wait_graph_sources){host_of, locate}, 0);
        int lines = 0;
        for (const char *at = picture; *at; at++)
            lines += *at == '\n';
        assert_in_range(lines, 2, 20);
        assert_non_null(strstr(picture, "The cycle: 0 -> 7 -> 14"));
        if (calls == 1)
            assert_non_null(strstr(picture, "ranks 0-999 on left and other hosts wait in MPI_Recv; rank 0, for one, "
                                            "for tag 0 from rank 7"));
        free(picture);
        release(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_deadlock_is_proven_just_when_there_is_one),
                                       cmocka_unit_test(survivors_are_proven_deadlocked_just_when_they_are),
                                       cmocka_unit_test(a_rank_that_stops_polling_ends_the_stall),
                                       cmocka_unit_test(a_crowd_fits_a_screen)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
