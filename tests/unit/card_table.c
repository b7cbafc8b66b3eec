/* The table of cards against a plain model, with requests and cards in random order. */
#include "job/card_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 6, ROUNDS = 2, WAITERS = 3, STEPS = 80 };

static const char *const texts[] = {"", "one card", "another"};

static struct {
    const char *text; /* null until a card has come */
    int requests, owed[WAITERS];
} model[RANKS][ROUNDS];
static int waiters[WAITERS];

static void check_card(const struct control_message *card)
{
    const char *text = model[card->rank][card->value].text;
    assert_int_equal(card->kind, CONTROL_CARD);
    assert_non_null(text);
    assert_int_equal(card->length, strlen(text));
    assert_memory_equal(card->bytes, text, card->length);
}

static void deliver(void *waiter, const struct control_message *card)
{
    check_card(card);
    assert_true(model[card->rank][card->value].owed[(int *)waiter - waiters]-- > 0);
}

static void step(struct card_table *table, uint64_t random)
{
    int rank = (int)(random % RANKS), round = (int)((random >> 8) % ROUNDS), waiter = (int)((random >> 16) % WAITERS);
    __auto_type expected = &model[rank][round];
    if ((random >> 24) % 4) {
        expected->owed[waiter]++;
        bool is_first = !expected->requests++ && !expected->text;
        struct control_message request = {CONTROL_CARD_WANTED, .rank = rank, .value = round};
        assert_int_equal(card_table_want(table, &request, deliver, &waiters[waiter]), is_first);
    } else {
        const char *text = texts[(random >> 32) % COUNT_OF(texts)];
        expected->text = expected->text ? expected->text : text;
        check_card(card_table_put(table, &(struct control_message){CONTROL_CARD, rank, round, text, strlen(text), 0}));
    }
    for (int i = 0; expected->text && i < WAITERS; i++)
        assert_int_equal(expected->owed[i], 0);
}

static void each_request_gets_the_first_card_once(void **state UNUSED)
{
    struct card_table table = {0};
    for (uint64_t seed = 0; seed < 200; seed++) {
        memset(model, 0, sizeof model);
        for (uint64_t i = 0; i < STEPS; i++)
            step(&table, mix64(seed * STEPS + i + 1));
        card_table_free(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_request_gets_the_first_card_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
