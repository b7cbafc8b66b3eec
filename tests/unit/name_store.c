/* The store of published names: its verbs, its owners and its limits. */
#include "names/name_store.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct name_store store;
static struct list mine = LIST_EMPTY(mine), yours = LIST_EMPTY(yours);

static void expect_answer(struct list *asker, struct control_message request, enum name_result result, const char *text)
{
    request.rank = 3, request.host = 2;
    struct control_message answer = name_store_answer(&store, asker, &request);
    assert_true(answer.kind == CONTROL_NAME_ANSWER && answer.rank == 3 && answer.host == 2);
    assert_int_equal(answer.value, result);
    assert_int_equal(answer.length, strlen(text));
    assert_memory_equal(answer.bytes, text, answer.length);
}

/* `value` is what is published, or else the text of the answer. */
static void expect(struct list *asker, enum name_verb verb, const char *name, const char *value,
                   enum name_result result)
{
    char bytes[2 * NAME_BYTES];
    expect_answer(asker, name_request(verb, name, value, bytes), result, verb == NAME_PUBLISH ? "" : value);
}

static void a_name_belongs_to_its_publisher(void **state UNUSED)
{
    expect(&yours, NAME_LOOKUP, "a", "", NAME_UNKNOWN);
    expect(&mine, NAME_PUBLISH, "a", "first", NAME_OK);
    expect(&yours, NAME_PUBLISH, "a", "second", NAME_TAKEN);
    expect(&yours, NAME_UNPUBLISH, "a", "", NAME_UNKNOWN);
    expect(&yours, NAME_LOOKUP, "a", "first", NAME_OK);
    expect(&mine, NAME_UNPUBLISH, "a", "", NAME_OK);
    expect(&yours, NAME_PUBLISH, "a", "second", NAME_OK);
    expect(&mine, NAME_PUBLISH, "", "nameless", NAME_OK);
    name_store_forget(&store, &yours);
    expect(&mine, NAME_LOOKUP, "a", "", NAME_UNKNOWN);
    expect(&yours, NAME_LOOKUP, "", "nameless", NAME_OK);
    name_store_forget(&store, &mine);
    assert_true(store.count == 0 && !store.tree);
}

static void limits_hold(void **state UNUSED)
{
    char longest[NAME_BYTES] = "", bytes[3 * NAME_BYTES];
    memset(longest, 'x', sizeof longest - 1);
    store.limit = 1;
    expect(&mine, NAME_PUBLISH, longest, longest, NAME_OK);
    expect(&mine, NAME_LOOKUP, longest, longest, NAME_OK);
    expect_answer(&mine, name_request(NAME_PUBLISH, "b", "", bytes), NAME_FAILED, "it holds as many names as it can");
    name_store_forget(&store, &mine);

    memset(bytes, 'x', sizeof bytes);
    struct control_message request = {CONTROL_NAME, .value = NAME_PUBLISH, .bytes = bytes, .length = NAME_BYTES};
    expect_answer(&mine, request, NAME_FAILED, "the name or its value is too long");
    bytes[NAME_BYTES - 1] = '\0';
    request.length = sizeof bytes;
    expect_answer(&mine, request, NAME_FAILED, "the name or its value is too long");
    request.length = 1; /* a name with no zero after it */
    expect_answer(&mine, request, NAME_OK, "");
    expect(&mine, NAME_UNPUBLISH, "x", "", NAME_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_name_belongs_to_its_publisher),
                                       cmocka_unit_test(limits_hold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
