/* The PMI client, against a launcher that is a table of values, and against replies that are wrong. */
#include "bootstrap/pmi/pmi_wire.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { LONGEST_VALUE = 1500, ENTRIES = 256, ROUNDS = 3000 };

#define GREETING "cmd=initack\ncmd=set size=4\ncmd=set rank=2\ncmd=set debug=0\n"
#define INIT "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n"
#define MAXES "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n"
#define START                                                       \
    INIT MAXES "cmd=my_kvsname kvsname=7.0\ncmd=appnum appnum=-1\n" \
               "cmd=universe_size  size=9\r\n"
#define VALUE "cmd=get_result rc=0 value=0102x\ncmd=get_result rc=0 msg=success value=ffz\n"

static char replies[2 * PMI_REPLY_LIMIT];
static size_t reply_bytes, delivered;
static struct pmi pmi;

static ptrdiff_t receive_in_bits(char *bytes, size_t capacity)
{
    size_t count = (size_t)min64(min64(1 + random() % 90, (int64_t)capacity), (int64_t)(reply_bytes - delivered));
    memcpy(bytes, replies + delivered, count);
    delivered += count;
    return (ptrdiff_t)count;
}

static bool accept_request(const char *line, size_t length)
{
    assert_in_range(length, 1, PMI_REQUEST_LIMIT);
    assert_ptr_equal(memchr(line, '\n', length), line + length - 1);
    return true;
}

static void answer(const char *text)
{
    reply_bytes = (size_t)snprintf(replies, sizeof replies, "%s", text);
    delivered = 0;
}

static void begin(const char *text)
{
    pmi = (struct pmi){.send = accept_request, .receive = receive_in_bits};
    answer(text);
}

static uint8_t got[3];
static size_t got_bytes;

static bool converse(void)
{
    return pmi_introduce(&pmi, 2) && pmi_start(&pmi) && pmi_get(&pmi, 0, "card", got, sizeof got, &got_bytes);
}

static void good_replies_are_understood(void **state UNUSED)
{
    begin(GREETING START VALUE);
    assert_true(converse());
    assert_true(pmi.rank == 2 && pmi.size == 4 && pmi.appnum == -1 && pmi.universe_size == 9 && got_bytes == 3);
    assert_memory_equal(got, "\x01\x02\xff", 3);
}

static void wrong_replies_are_named(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"", "hung up"},
        {"cmd=initack", "hung up"},
        {"\033[2J\n", "'?[2J', where PMI 1.1 has initack"},
        {"cmd=initack\ncmd=set size=0\n", "a size from 1"},
        {"cmd=initack\ncmd=set size=4\ncmd=set rank=4\n", "a rank from 0 to 3"},
        {GREETING "cmd=response_to_init rc=-1\n", "refused"},
        {GREETING "cmd=response_to_init pmi_version=2\n", "a pmi_version from 1 to 1"},
        {GREETING INIT "cmd=maxes keylen_max=64 vallen_max=2\n", "a vallen_max from 16"},
        {GREETING INIT "cmd=maxes keylen_max=99999999999999999999\n", "a keylen_max"},
        {GREETING INIT MAXES "cmd=my_kvsname kvsname=\n", "a kvsname"},
        {GREETING START "cmd=get_result rc=-1 msg=key_not_found value=unknown\n", "key_not_found"},
        {GREETING START "cmd=get_result value=01020304z\n", "the value that was put"},
        {GREETING START "cmd=get_result value=012z\n", "the value that was put"},
        {GREETING START "cmd=get_result value=01\n", "the value that was put"},
        {GREETING START "cmd=get_result value=01zz\n", "the value that was put"},
        {GREETING START "cmd=get_result value=x\n", "the value that was put"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin(cases[i][0]);
        assert_false(converse());
        if (!strstr(pmi.problem, cases[i][1]))
            fail_msg("case %zu gives: %s", i, pmi.problem);
    }
    begin("");
    memset(replies, 'a', reply_bytes = sizeof replies);
    assert_false(converse());
    assert_non_null(strstr(pmi.problem, "longer than the limit"));
}

static void damaged_replies_give_a_cause_or_a_sound_result(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        begin(GREETING START VALUE);
        for (long hits = 1 + random() % 3; hits > 0; hits--)
            replies[(size_t)random() % reply_bytes] = random() % 2 ? (char)random() : " =\n-9"[random() % 5];
        if (converse())
            assert_true(pmi.rank >= 0 && pmi.rank < pmi.size && got_bytes <= sizeof got);
        else
            assert_non_null(strstr(pmi.problem, "the launcher"));
    }
}

static struct {
    char key[PMI_KEY_LIMIT], value[PMI_REQUEST_LIMIT];
} table[ENTRIES];
static int entry_count, value_limit;

static bool serve_from_table(const char *line, size_t length)
{
    char key[PMI_KEY_LIMIT], reply[PMI_REPLY_LIMIT] = "cmd=get_result rc=1\n";
    if (sscanf(line, "cmd=put %*s key=%47s value=%1023s", table[entry_count].key, table[entry_count].value) == 2) {
        assert_in_range(strlen(table[entry_count++].value), 1, value_limit - 1);
        answer("cmd=put_result rc=0\n");
    } else {
        assert_int_equal(sscanf(line, "cmd=get %*s key=%47s", key), 1);
        for (int i = 0; i < entry_count; i++)
            if (strcmp(table[i].key, key) == 0)
                snprintf(reply, sizeof reply, "cmd=get_result rc=0 value=%.1023s\n", table[i].value);
        answer(reply);
    }
    return accept_request(line, length);
}

static void any_value_comes_back_within_any_limit(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS / 10; round++) {
        uint8_t value[LONGEST_VALUE], copy[LONGEST_VALUE];
        size_t length = round < 20 ? (size_t)round : (size_t)random() % sizeof value, copied;
        char start[PMI_REPLY_LIMIT];
        value_limit = 16 + (int)(random() % (round % 2 ? 4 : 2000));
        snprintf(start, sizeof start,
                 INIT "cmd=maxes keylen_max=64 vallen_max=%d\ncmd=my_kvsname kvsname=%0*d\ncmd=appnum appnum=0\n"
                      "cmd=universe_size size=1\n",
                 value_limit, PMI_STORE_NAME_LIMIT, 0);
        begin(start);
        assert_true(pmi_start(&pmi));
        pmi.send = serve_from_table;
        entry_count = 0;
        for (size_t i = 0; i < length; i++)
            value[i] = (uint8_t)random();
        assert_true(pmi_put(&pmi, "charter", value, length));
        assert_true(pmi_get(&pmi, 0, "charter", copy, length, &copied));
        assert_int_equal(copied, length);
        assert_memory_equal(copy, value, length);
    }
}

int main(void)
{
    const char *seed = getenv("SEED");
    srandom(seed ? (unsigned)strtoul(seed, NULL, 10) : 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_replies_are_understood),
        cmocka_unit_test(wrong_replies_are_named),
        cmocka_unit_test(damaged_replies_give_a_cause_or_a_sound_result),
        cmocka_unit_test(any_value_comes_back_within_any_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
