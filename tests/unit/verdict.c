/* The verdict on a job, for every order in which the ranks' news can arrive. */
#include "job/verdict.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 4, ROUNDS = 2, STEPS = 2 * ROUNDS + 1 };

/* Rank 2 does `last` after `steps` orderly ones, and the others do them all. The seed picks the order. */
static struct verdict run(uint64_t seed, int steps, struct control_message last)
{
    struct verdict verdict;
    int done[RANKS] = {0};
    verdict_init(&verdict, RANKS);
    for (int left = (RANKS - 1) * STEPS + steps + 1; left;) {
        int rank = (int)((seed = mix64(seed + 1)) % RANKS), step = done[rank];
        if (step > (rank == 2 ? steps : STEPS - 1))
            continue;
        struct control_message message = {CONTROL_ACTIVE, .value = step % 2 ? 0 : step / 2 + 1};
        if (step == STEPS - 1)
            message = (struct control_message){.kind = CONTROL_EXITED};
        if (rank == 2 && step == steps)
            message = last;
        message.rank = rank;
        verdict_on_message(&verdict, "node", &message);
        if (message.kind == CONTROL_ACTIVE && message.value)
            verdict_on_message(&verdict, "node",
                               &(struct control_message){CONTROL_NEEDED, (rank + 1) % RANKS, .value = message.value});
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
            struct verdict verdict = run(seed, cases[i].steps, cases[i].last);
            assert_int_equal(verdict.status, cases[i].status);
            assert_int_equal(verdict.fatal, cases[i].fatal);
            if (cases[i].message)
                assert_true(strstr(verdict.message, "rank 2 on node") && strstr(verdict.message, cases[i].message));
            else
                assert_null(verdict.message);
            verdict_free(&verdict);
        }
}

static void a_lost_host_is_named_whatever_comes_first(void **state UNUSED)
{
    const struct control_message messages[] = {{CONTROL_ABORT, .value = 58, .bytes = "a peer has ended", .length = 16},
                                               {CONTROL_LOST, .bytes = "lost h2", .length = 7}};
    for (int first = 0; first < 2; first++) {
        struct verdict verdict;
        verdict_init(&verdict, 1);
        verdict_on_message(&verdict, "node", &messages[first]);
        verdict_on_message(&verdict, "node", &messages[!first]);
        verdict_on_message(&verdict, "node", &(struct control_message){CONTROL_LOST, .bytes = "lost h3", .length = 7});
        assert_int_equal(verdict.status, first ? 1 : 58);
        assert_non_null(strstr(verdict.message, "lost h2"));
        assert_null(strstr(verdict.message, "lost h3"));
        verdict_free(&verdict);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_order_does_not_matter),
                                       cmocka_unit_test(a_lost_host_is_named_whatever_comes_first)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
