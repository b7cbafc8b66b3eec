/* The serializer and the framing of control messages: seeded round trips, and truncated and damaged input. */
#include "base/serial.h"
#include "base/memory.h"
#include "job/ps_record.h"
#include "launcher/agent/usage.h"
#include "net/control.h"

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SEEDS = 500, LEAST = -3, MOST = 1000 };

struct sample {
    int64_t wide;
    int bounded;
    bool flag;
    char chars[8];
    const char *optional;
    char **list;
    struct blob blob;
    uint8_t fixed[2];
};

static void pass_sample(struct serial *serial, void *object)
{
    struct sample *sample = object;
    pass_int64(serial, &sample->wide);
    pass_int(serial, &sample->bounded, LEAST, MOST);
    pass_flag(serial, &sample->flag);
    pass_chars(serial, sample->chars, sizeof sample->chars);
    pass_optional_text(serial, &sample->optional);
    pass_list(serial, &sample->list, 1);
    pass_blob(serial, &sample->blob);
    pass_bytes(serial, sample->fixed, sizeof sample->fixed);
}

static struct sample draw(uint64_t seed)
{
    static char *words[] = {"one", "", "\n\xff", NULL};
    uint64_t bits = mix64(seed);
    int64_t wide = (int64_t)(mix64(bits) >> seed % 64);
    struct sample sample = {.wide = seed == 1   ? INT64_MIN
                                    : seed == 2 ? INT64_MAX
                                    : bits & 1  ? wide
                                                : ~wide,
                            .bounded = LEAST + (int)(bits % (MOST - LEAST + 1)),
                            .flag = bits & 2,
                            .optional = words[bits >> 8 & 3],
                            .list = words + bits % 3,
                            .blob = {"a\0b\0c", bits % 6},
                            .fixed = {0, (uint8_t)bits}};
    memset(sample.chars, 'c', bits % sizeof sample.chars);
    return sample;
}

/* From a copy of just that length, so that a sanitizer sees a read past its end. Even a failure keeps the bounds. */
static bool is_accepted(const char *bytes, size_t length)
{
    struct sample got = {0};
    char *copy = duplicate(bytes, length, 1);
    bool is_whole = deserialize(pass_sample, &got, copy, length);
    assert_true(got.bounded >= LEAST && got.bounded <= MOST && memchr(got.chars, 0, sizeof got.chars));
    assert_true(got.blob.length <= length && strlen(got.list[0]) <= length);
    free(got.list);
    free(copy);
    return is_whole;
}

static void objects_arrive_as_they_were_sent(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct sample sent = draw(seed), got = {0};
        struct blob blob = serialize(pass_sample, &sent);
        assert_true(deserialize(pass_sample, &got, blob.bytes, blob.length));
        assert_true(got.wide == sent.wide && got.bounded == sent.bounded && got.flag == sent.flag);
        assert_string_equal(got.chars, sent.chars);
        assert_string_equal(got.optional ? got.optional : "none", sent.optional ? sent.optional : "none");
        int i = 0;
        for (; sent.list[i]; i++)
            assert_string_equal(got.list[i], sent.list[i]);
        assert_null(got.list[i]);
        assert_int_equal(got.blob.length, sent.blob.length);
        assert_memory_equal(got.blob.bytes, sent.blob.bytes, got.blob.length);
        assert_memory_equal(got.fixed, sent.fixed, sizeof got.fixed);
        free(got.list);
        free(blob.bytes);
    }
}

static void truncation_is_refused_and_damage_keeps_the_bounds(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct sample sent = draw(seed);
        struct blob blob = serialize(pass_sample, &sent);
        blob.bytes = reallocate(blob.bytes, blob.length + 1, 1);
        blob.bytes[blob.length] = 0;
        for (size_t length = 0; length <= blob.length + 1; length++)
            assert_int_equal(is_accepted(blob.bytes, length), length == blob.length);
        for (size_t i = 0; i < blob.length; i++) {
            char kept = blob.bytes[i];
            blob.bytes[i] = (char)mix64(seed * SEEDS + i);
            is_accepted(blob.bytes, blob.length);
            blob.bytes[i] = kept;
        }
        free(blob.bytes);
    }
}

static void values_out_of_bounds_are_refused(void **state UNUSED)
{
    static const char fine[] = "\0\0\0abcdefg\0\0\2x\0\0\0", long_chars[] = "\0\0\0abcdefgh\0\0\2x\0\0\0",
                      no_flag[] = "\0\0\4\0\0\2x\0\0\0", too_small[] = "\0\7\0\0\0\2x\0\0\0",
                      empty_list[] = "\0\0\0\0\0\0\0\0",
                      endless[] = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\2x\0\0\0";
    assert_true(is_accepted(fine, sizeof fine));
    assert_false(is_accepted(long_chars, sizeof long_chars));
    assert_false(is_accepted(no_flag, sizeof no_flag));
    assert_false(is_accepted(too_small, sizeof too_small));
    assert_false(is_accepted(empty_list, sizeof empty_list));
    assert_false(is_accepted(endless, sizeof endless));
}

static void the_longest_ps_record_fits_its_file(void **state UNUSED)
{
    struct ps_record record;
    struct wait_report *wait = &record.wait_report;
    memset(&record, 0x7f, sizeof record);
    record.is_spawned = wait->is_certain = wait->has_open_port = wait->is_collective = true;
#define END(text) text[sizeof text - 1] = '\0'
    END(record.socket), END(record.root_host), END(record.command);
    END(wait->call), END(wait->subject), END(wait->near_miss), END(wait->site);
    struct blob blob = serialize(pass_ps_record, &record);
    assert_in_range(blob.length, sizeof record - 16, PS_RECORD_BYTES);
    free(blob.bytes);
}

static uint64_t add_bytes(uint64_t sum, struct blob blob)
{
    for (size_t i = 0; i < blob.length; i++)
        sum = mix64(sum + (uint8_t)blob.bytes[i]);
    free(blob.bytes);
    return sum;
}

/* If this fails, either keep the old form readable, or raise the version in PS_RECORD_FILE. */
static void what_ps_reads_is_as_in_its_version(void **state UNUSED)
{
    struct ps_record record = {ROLE_ROOT, 2, 9, 3, 4, 5, 6, 7, .socket = "a", .root_host = "b", .command = "c"};
    record.wait_report = (struct wait_report){WAIT_POLLING, .peer = 8, .waited_ms = 9, .call = "d", .site = "e"};
    struct usage usage = {1, true, 2, 3, 4};
    struct blob header = {malloc(CONTROL_HEADER_BYTES), CONTROL_HEADER_BYTES};
    control_encode_header(&(struct control_message){(enum control_kind)PS_USAGE, 1, 2, "", 3, 4}, header.bytes);
    uint64_t sum = add_bytes(add_bytes(0, serialize(pass_ps_record, &record)), serialize(pass_usage, &usage));
    assert_string_equal(PS_RECORD_FILE, "tutti-ps-v1");
    assert_int_equal(add_bytes(sum, header), 0x99bb33060265ff4fU);
}

static void a_message_is_parsed_once_it_is_whole(void **state UNUSED)
{
    char bytes[CONTROL_BYTES_LIMIT + 1];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)mix64(i);
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        uint64_t bits = mix64(seed);
        struct control_message got, sent = {seed % (CONTROL_DONE + 1),
                                            (int)bits,
                                            (int)(bits >> 32),
                                            bytes,
                                            seed == 1 ? sizeof bytes : bits % 100,
                                            -(int)seed};
        struct control_buffer buffer;
        size_t total = control_encode(sent, &buffer), length = total - CONTROL_HEADER_BYTES;
        assert_int_equal(length, seed == 1 ? CONTROL_BYTES_LIMIT : sent.length);
        for (size_t available = 0; available < total; available++) {
            assert_int_equal(control_parse(buffer.wire, available, length, &got), PARSE_MORE);
            assert_int_equal(got.length, available < CONTROL_HEADER_BYTES ? 0 : length);
        }
        assert_int_equal(control_parse(buffer.wire, total + seed % 2, length, &got), PARSE_DONE);
        assert_true(got.kind == sent.kind && got.rank == sent.rank && got.value == sent.value && got.host == sent.host);
        assert_int_equal(got.length, length);
        assert_memory_equal(got.bytes, bytes, length);
        if (length)
            assert_int_equal(control_parse(buffer.wire, CONTROL_HEADER_BYTES, length - 1, &got), PARSE_WRONG);
        control_encode_header(&(struct control_message){.kind = CONTROL_DONE + seed}, buffer.wire);
        assert_int_equal(control_parse(buffer.wire, total, length, &got), PARSE_WRONG);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(objects_arrive_as_they_were_sent),
                                       cmocka_unit_test(truncation_is_refused_and_damage_keeps_the_bounds),
                                       cmocka_unit_test(values_out_of_bounds_are_refused),
                                       cmocka_unit_test(the_longest_ps_record_fits_its_file),
                                       cmocka_unit_test(what_ps_reads_is_as_in_its_version),
                                       cmocka_unit_test(a_message_is_parsed_once_it_is_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
