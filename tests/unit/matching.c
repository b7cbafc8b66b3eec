/* The two queues and their indexes, against a plain search in order of age. */
#include "message/core/matching.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST = 600, ROUNDS = 60000 };

static uint64_t seed = 1;

static int random_below(int limit)
{
    return (int)(mix64(seed++) % (uint64_t)limit);
}

static struct envelope random_envelope(bool wildcards)
{
    struct envelope envelope = {4 * (uint64_t)random_below(2), random_below(5), random_below(40)};
    if (wildcards && random_below(8) == 0)
        envelope.source = ANY;
    if (wildcards && random_below(8) == 0)
        envelope.tag = ANY;
    return envelope;
}

/* The queue fills and empties in waves, so that it is searched both with and without its index. */
static bool should_add(int round, int count)
{
    return count < MOST && random_below(10) < (round / 2000 % 2 ? 1 : 7);
}

static void remove_at(void **elements, int *count, int at)
{
    free(elements[at]);
    memmove(elements + at, elements + at + 1, (size_t)(--*count - at) * sizeof *elements);
}

static void messages_find_the_oldest_receive(void **state)
{
    (void)state;
    void *posted[MOST];
    int count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (should_add(round, count)) {
            struct request *request = posted[count++] = calloc(1, sizeof *request);
            request->transfer.envelope = random_envelope(true);
            matching_post(&request->transfer);
        } else if (count && random_below(4) == 0) {
            int cancelled = random_below(count);
            matching_withdraw(&((struct request *)posted[cancelled])->transfer);
            remove_at(posted, &count, cancelled);
        } else {
            struct envelope message = random_envelope(false);
            int at = 0;
            while (at < count && !envelope_matches(&((struct request *)posted[at])->transfer.envelope, &message))
                at++;
            assert_ptr_equal(matching_take_receive(&message), at < count ? posted[at] : NULL);
            if (at < count)
                remove_at(posted, &count, at);
        }
    }
    while (count) {
        matching_withdraw(&((struct request *)posted[0])->transfer);
        remove_at(posted, &count, 0);
    }
}

static void receives_find_the_oldest_message(void **state)
{
    (void)state;
    void *early[MOST];
    int count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (should_add(round, count)) {
            struct unexpected *unexpected = early[count++] = calloc(1, sizeof *unexpected);
            unexpected->envelope = random_envelope(false);
            list_append(&main_channel.unexpected_queue, &unexpected->link);
            continue;
        }
        struct envelope pattern = random_envelope(true);
        int at = 0;
        while (at < count && !envelope_matches(&pattern, &((struct unexpected *)early[at])->envelope))
            at++;
        assert_ptr_equal(matching_find_unexpected(&pattern), at < count ? early[at] : NULL);
        if (at < count && random_below(8)) {
            matching_remove_unexpected(early[at]);
            remove_at(early, &count, at);
        }
    }
    while (count) {
        matching_remove_unexpected(early[0]);
        remove_at(early, &count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(messages_find_the_oldest_receive),
                                       cmocka_unit_test(receives_find_the_oldest_message)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    matching_stop();
    return failures;
}
