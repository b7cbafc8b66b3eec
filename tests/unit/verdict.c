/* The verdict on a job of mpiexec, a group or PMI, for every order in which the ranks' messages can arrive. */
#include "job/verdict.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 4, ROUNDS = 2, STEPS = 2 * ROUNDS + 1 };

static void name_ranks(struct verdict_rank *ranks)
{
    for (int rank = 0; rank < RANKS; rank++)
        ranks[rank] = (struct verdict_rank){rank, 100 + rank, .host = "node"};
}

/* Rank 2 does `last` after `steps` orderly ones, and the others do them all. The seed picks the order. */
static struct verdict run(struct verdict verdict, uint64_t seed, int steps, struct control_message last)
{
    struct verdict_rank ranks[RANKS];
    int done[RANKS] = {0};
    name_ranks(ranks);
    for (int left = (RANKS - 1) * STEPS + steps + 1; left;) {
        int rank = (int)((seed = mix64(seed + 1)) % RANKS), step = done[rank];
        if (step > (rank == 2 ? steps : STEPS - 1))
            continue;
        struct control_message message = {CONTROL_ACTIVE, .value = step % 2 ? 0 : step / 2 + 1};
        if (step == STEPS - 1)
            message = (struct control_message){.kind = CONTROL_EXITED};
        if (rank == 2 && step == steps)
            message = last;
        verdict_on_message(&verdict, &ranks[rank], &message);
        int needed = message.kind != CONTROL_ACTIVE || !message.value ? 0 : verdict.on_death ? RANKS : 1;
        for (int next = 1; next <= needed; next++)
            verdict_on_message(&verdict, &ranks[(rank + next) % RANKS],
                               &(struct control_message){CONTROL_NEEDED, .value = message.value});
        done[rank]++;
        left--;
    }
    return verdict;
}

static void the_order_does_not_matter(void **state UNUSED)
{
    const struct {
        int steps;
        struct control_message last;
        int status;
        bool fatal;
        const char *message;
    } cases[] = {
        {4, {CONTROL_EXITED, .value = 0}, 0, false, NULL},
        {4, {CONTROL_EXITED, .value = 5}, 5, false, "status 5 after MPI_Finalize"},
        {4, {CONTROL_SIGNALED, .value = SIGSEGV}, 139, true, "signal 11"},
        {3, {CONTROL_EXITED, .value = 0}, 1, true, "without calling MPI_Finalize"},
        {2, {CONTROL_EXITED, .value = 0}, 1, true, "MPI_Init in a further program"},
        {2, {CONTROL_EXITED, .value = 6}, 6, true, "exited"},
        {1, {CONTROL_EXITED, .value = 3}, 3, true, "without calling MPI_Finalize"},
        {1, {CONTROL_ACTIVE, .value = 2}, 1, true, "crashed"},
        {1, {CONTROL_VANISHED, .value = 0}, 1, true, "crashed"},
        {1, {CONTROL_ABORT, .value = -1, .bytes = "because", .length = 7}, 255, true, "ended the job: because"},
        {1, {CONTROL_ABORT, .value = 0, .bytes = ""}, 0, true, "ended the job"},
        {0, {CONTROL_EXITED, .value = 0}, 1, true, "without calling MPI_Init,"},
        {0, {CONTROL_EXITED, .value = 2}, 2, true, "exited with status 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (uint64_t seed = 0; seed < 200; seed++) {
            struct verdict verdict = run((struct verdict){.is_of_mpiexec = true}, seed, cases[i].steps, cases[i].last);
            assert_int_equal(verdict.status, cases[i].status);
            assert_int_equal(verdict.fatal, cases[i].fatal);
            if (cases[i].message)
                assert_true(strstr(verdict.message, "rank 2 on node") && strstr(verdict.message, cases[i].message));
            else
                assert_null(verdict.message);
            free(verdict.message);
        }
}

/* For each round of rank 2: 'd' if the others were told of its death, 'f' if of its end after finalizing. */
static char told[ROUNDS + 1];
static int lines;

static void on_death(const struct verdict_rank *rank, int round, const char *why, const char *line)
{
    assert_true(rank->rank == 2 || (!why && !line));
    lines += line != NULL;
    if (rank->rank != 2 || !round)
        return;
    assert_int_equal(told[round - 1], '-');
    told[round - 1] = why ? 'd' : 'f';
}

static void a_death_is_named_once_and_told_to_each_round(void **state UNUSED)
{
    const struct {
        int steps;
        struct control_message last;
        const char *told;
        int lines, status;
    } cases[] = {
        {4, {CONTROL_EXITED, .value = 0}, "-f", 0, 0},         {4, {CONTROL_EXITED, .value = 5}, "-f", 0, 5},
        {4, {CONTROL_SIGNALED, .value = SIGKILL}, "-f", 1, 0}, {3, {CONTROL_EXITED, .value = 0}, "-d", 1, 0},
        {2, {CONTROL_EXITED, .value = 6}, "fd", 1, 0},         {2, {CONTROL_SIGNALED, .value = SIGKILL}, "fd", 1, 0},
        {2, {CONTROL_VANISHED, .value = 1}, "f-", 0, 0},       {2, {CONTROL_VANISHED, .value = 2}, "-d", 1, 0},
        {1, {CONTROL_EXITED, .value = 3}, "dd", 1, 0},         {1, {CONTROL_ACTIVE, .value = 2}, "d-", 1, 0},
        {1, {CONTROL_VANISHED, .value = 1}, "d-", 1, 0},       {0, {CONTROL_EXITED, .value = 0}, "dd", 1, 0},
        {0, {CONTROL_EXITED, .value = 2}, "dd", 1, 0},         {0, {CONTROL_SIGNALED, .value = SIGSEGV}, "dd", 1, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (uint64_t seed = 0; seed < 200; seed++) {
            memset(told, '-', ROUNDS);
            lines = 0;
            struct verdict verdict = run((struct verdict){.on_death = on_death}, seed, cases[i].steps, cases[i].last);
            verdict_conclude(&verdict);
            assert_string_equal(told, cases[i].told);
            assert_int_equal(lines, cases[i].lines);
            assert_int_equal(verdict.status, cases[i].status);
            assert_int_equal(verdict.message != NULL, cases[i].status != 0);
            assert_false(verdict.fatal);
            free(verdict.message);
        }
}

static void a_lost_host_is_named_whatever_comes_first(void **state UNUSED)
{
    const struct control_message messages[] = {{CONTROL_ABORT, .value = 58, .bytes = "a peer has ended", .length = 16},
                                               {CONTROL_LOST, .bytes = "lost h2", .length = 7}};
    for (int first = 0; first < 2; first++) {
        struct verdict verdict = {.is_of_mpiexec = true};
        struct verdict_rank rank = {.host = "node"};
        if (!first)
            verdict_on_message(&verdict, &rank, &messages[0]);
        verdict_on_host_message(&verdict, "node", &messages[1]);
        if (first)
            verdict_on_message(&verdict, &rank, &messages[0]);
        verdict_on_host_message(&verdict, "node",
                                &(struct control_message){CONTROL_LOST, .bytes = "lost h3", .length = 7});
        assert_int_equal(verdict.status, first ? 1 : 58);
        assert_non_null(strstr(verdict.message, "lost h2"));
        assert_null(strstr(verdict.message, "lost h3"));
        free(verdict.message);
    }
}

/* All that a leader or a failure detector sees: each rank starts, finalizes and disconnects. Rank 2 sends `abort`, if
 * that is given, and disconnects after `steps` steps. */
static struct verdict run_connected(const char *group, uint64_t seed, int steps, const struct control_message *abort)
{
    struct verdict verdict = {.group = group};
    struct verdict_rank ranks[RANKS];
    int done[RANKS] = {0};
    name_ranks(ranks);
    for (int left = RANKS; left;) {
        int rank = (int)((seed = mix64(seed + 1)) % RANKS), step = done[rank]++, last = rank == 2 ? steps : 2;
        if (step < last)
            verdict_on_active(&verdict, &ranks[rank], !step);
        if (step != last)
            continue;
        if (rank == 2 && abort)
            verdict_on_message(&verdict, &ranks[rank], abort);
        verdict_on_disconnect(&verdict, &ranks[rank]);
        left--;
    }
    assert_int_equal(verdict.active_count, 0);
    return verdict;
}

static void expect(struct verdict verdict, int status, const char *message)
{
    assert_int_equal(verdict.status, status);
    assert_int_equal(verdict.fatal, message != NULL);
    assert_string_equal(verdict.message ? verdict.message : "none", message ? message : "none");
    free(verdict.message);
}

#define HAS_DIED " has died, exited without MPI_Finalize, or lost its connection"

static void a_group_and_pmi_have_the_same_policy(void **state UNUSED)
{
    const struct control_message abort = {CONTROL_ABORT, .value = 256, .bytes = "because", .length = 7};
    for (uint64_t seed = 0; seed < 200; seed++) {
        expect(run_connected("g", seed, 2, NULL), 0, NULL);
        expect(run_connected(NULL, seed, 2, NULL), 0, NULL);
        expect(run_connected("g", seed, 1, NULL), 1, "rank 2 of the group 'g' (pid 102 on node)" HAS_DIED);
        expect(run_connected(NULL, seed, 1, NULL), 1, "rank 2 on node" HAS_DIED);
        expect(run_connected("g", seed, 1, &abort), 1, "rank 2 of the group 'g' (pid 102 on node): because");
        expect(run_connected(NULL, seed, 1, &abort), 1, "rank 2 on node: because");
    }
}

static void a_member_judges_its_leader_and_a_pmi_rank_its_own_exit(void **state UNUSED)
{
    struct verdict verdict = {.group = "g"};
    struct verdict_rank rank = {.rank = -1};
    verdict_on_active(&verdict, &rank, 1);
    verdict_on_disconnect(&verdict, &rank);
    expect(verdict, 1, "the first member of the group 'g'" HAS_DIED);

    verdict = (struct verdict){0};
    rank = (struct verdict_rank){0};
    verdict_on_active(&verdict, &rank, 1);
    verdict_on_message(&verdict, &rank, &(struct control_message){CONTROL_EXITED, .value = 4});
    expect(verdict, 4, "exited with status 4 without calling MPI_Finalize");
}

static void nothing_changes_a_fatal_verdict(void **state UNUSED)
{
    struct verdict verdict = {.is_of_mpiexec = true};
    struct verdict_rank ranks[RANKS];
    name_ranks(ranks);
    verdict_on_active(&verdict, &ranks[1], 1);
    verdict_on_active(&verdict, &ranks[1], 0);
    verdict_on_message(&verdict, &ranks[0], &(struct control_message){CONTROL_ABORT, .bytes = "done", .length = 4});
    verdict_on_message(&verdict, &ranks[1], &(struct control_message){CONTROL_EXITED, .value = 5});
    verdict_on_message(&verdict, &ranks[2], &(struct control_message){CONTROL_SPAWN_FAILED, .value = 6});
    verdict_on_message(&verdict, &ranks[3], &(struct control_message){CONTROL_SIGNALED, .value = SIGKILL});
    verdict_on_host_message(&verdict, "node", &(struct control_message){CONTROL_FAILED, .value = 7, .bytes = ""});
    expect(verdict, 0, "rank 0 on node ended the job: done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_order_does_not_matter),
                                       cmocka_unit_test(a_death_is_named_once_and_told_to_each_round),
                                       cmocka_unit_test(a_lost_host_is_named_whatever_comes_first),
                                       cmocka_unit_test(a_group_and_pmi_have_the_same_policy),
                                       cmocka_unit_test(a_member_judges_its_leader_and_a_pmi_rank_its_own_exit),
                                       cmocka_unit_test(nothing_changes_a_fatal_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
