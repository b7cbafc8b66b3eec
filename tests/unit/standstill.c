/* The proof of a deadlock against a model of ranks that sleep, wake and signal, and the picture of many ranks. */
#include "launcher/monitor/standstill.h"
#include "base/clock.h"
#include "launcher/monitor/picture.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 4, CROWD = 1000 };

struct model_rank {
    struct standing standing;
    int pending; /* signals on their way to it */
};

static void release(struct standstill *standstill)
{
    for (int rank = 0; rank < standstill->size; rank++)
        standstill_hear_end(standstill, rank);
    free(standstill->ranks);
}

/* Returns whether the rank has something to tell. */
static bool step(struct model_rank *ranks, struct model_rank *own, uint64_t choice)
{
    struct standing *standing = &own->standing;
    if (standing->posture == POSTURE_COMPUTING && choice % 3 == 0) {
        standing->signals_sent++;
        ranks[choice / 3 % RANKS].pending++;
        return false;
    }
    bool wakes = standing->posture == POSTURE_ASLEEP;
    if (wakes && !own->pending)
        return false;
    standing->signals_received += (uint64_t)own->pending;
    own->pending = 0;
    standing->posture = wakes ? POSTURE_COMPUTING : POSTURE_ASLEEP;
    standing->is_certain = !wakes;
    return true;
}

static void a_deadlock_is_proven_just_when_there_is_one(void **state UNUSED)
{
    int deadlocks = 0;
    for (uint64_t trial = 0, seed = 0; trial < 2000; trial++) {
        struct model_rank ranks[RANKS] = {0};
        struct standstill standstill;
        standstill_init(&standstill, RANKS);
        bool is_stuck = false;
        for (int steps = 0; steps < 40 && !is_stuck; steps++) {
            int rank = (int)((seed = mix64(seed + 1)) % RANKS);
            if (step(ranks, &ranks[rank], seed / RANKS))
                standstill_hear(&standstill, rank, &ranks[rank].standing, 0);
            is_stuck = true;
            for (int i = 0; i < RANKS; i++)
                is_stuck &= ranks[i].standing.posture == POSTURE_ASLEEP && !ranks[i].pending;
            assert_int_equal(standstill_is_deadlock(&standstill), is_stuck);
        }
        deadlocks += is_stuck;
        release(&standstill);
    }
    assert_in_range(deadlocks, 100, 1990);
}

static void a_rank_that_stops_polling_ends_the_stall(void **state UNUSED)
{
    struct standstill standstill;
    standstill_init(&standstill, 2);
    standstill_hear(&standstill, 0, &(struct standing){POSTURE_ASLEEP, .waited_ms = 500}, 0);
    standstill_hear(&standstill, 1, &(struct standing){POSTURE_POLLING, .waited_ms = 2000}, 9 * SECOND);
    assert_int_equal(standstill_stalled_ms(&standstill, 10 * SECOND), 3000);
    assert_int_equal(standstill_stalled_ms(&standstill, 20 * SECOND), 0);
    release(&standstill);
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
        struct standstill standstill;
        standstill_init(&standstill, CROWD);
        for (int rank = 0; rank < CROWD; rank++) {
            struct standing standing = {POSTURE_ASLEEP, .peer = (rank + 7) % CROWD, .site_offset = rank % calls,
                                        .call = "MPI_Recv", .near_miss = "has another message"};
            snprintf(standing.subject, sizeof standing.subject, "for tag %d from", rank);
            standstill_hear(&standstill, rank, &standing, 0);
        }
        char *picture = picture_draw(&standstill, &(struct picture_sources){host_of, locate}, 0);
        int lines = 0;
        for (const char *at = picture; *at; at++)
            lines += *at == '\n';
        assert_in_range(lines, 2, 20);
        assert_non_null(strstr(picture, "The cycle: 0 -> 7 -> 14"));
        if (calls == 1)
            assert_non_null(strstr(picture, "ranks 0-999 on left and other hosts wait in MPI_Recv; rank 0, for one, "
                                            "for tag 0 from rank 7"));
        free(picture);
        release(&standstill);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_deadlock_is_proven_just_when_there_is_one),
                                       cmocka_unit_test(a_rank_that_stops_polling_ends_the_stall),
                                       cmocka_unit_test(a_crowd_fits_a_screen)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
