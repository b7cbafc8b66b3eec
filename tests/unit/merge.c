/* Random pieces of lines from several ranks, against what each rank has written. */
#include "launcher/root/merge.h"
#include "launcher/wire/loop.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { RANKS = 3, SOURCES = 2 * RANKS, ROUNDS = 300, PIECES = 200, ROOM = 4096 };

struct text {
    char bytes[ROOM];
    size_t length;
};

static struct text written[SOURCES], shown[SOURCES], merged;
static struct merge *merges[3 * ROUNDS + 1]; /* they last as long as the process */
static int merge_count;
static uint64_t seed = 1;

static int random_below(int limit)
{
    return (int)(mix64(seed++) % (uint64_t)limit);
}

static void append(struct text *text, const char *bytes, size_t length)
{
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

static void record(const struct control_message *message)
{
    append(&shown[2 * message->rank + message->value - STDOUT_FILENO], message->bytes, message->length);
    append(&merged, message->bytes, message->length);
}

static struct merge *begin(bool is_tagged)
{
    memset(written, 0, sizeof written);
    memset(shown, 0, sizeof shown);
    merged = (struct text){0};
    return merges[merge_count++] = merge_open(RANKS, is_tagged, record);
}

static void add(struct merge *merge, int source, const char *bytes, size_t length)
{
    append(&written[source], bytes, length);
    merge_add(merge, &(struct control_message){CONTROL_OUTPUT, source / 2, STDOUT_FILENO + source % 2, bytes,
                                               .length = length});
}

/* A piece is its source's letter, perhaps after `mark`, and perhaps with a newline. Each source ends its last line. */
static void write_pieces(struct merge *merge, char mark, bool runs_out_of_time)
{
    for (int i = 0; i < PIECES + SOURCES; i++) {
        int source = i < PIECES ? random_below(SOURCES) : i - PIECES;
        char letter = (char)('a' + source), piece[] = {mark, letter, '\n'};
        size_t start = mark == '\0' || (mark == '\r' && source < 2) ? 0 : 1;
        add(merge, source, piece + start, (i >= PIECES || random_below(3) == 0 ? 3 : 2) - start);
        if (runs_out_of_time && random_below(10) == 0)
            merge_flush(merge);
    }
}

static void assert_unchanged(void)
{
    for (int source = 0; source < SOURCES; source++) {
        assert_int_equal(shown[source].length, written[source].length);
        assert_memory_equal(shown[source].bytes, written[source].bytes, ROOM);
    }
}

static void assert_unmixed(void)
{
    char letter = 0;
    for (const char *next = merged.bytes; next < merged.bytes + merged.length; next++) {
        assert_true(*next < 'a' || !letter || *next == letter);
        if (*next != '\r')
            letter = *next == '\n' ? (char)0 : *next;
    }
}

static void lines_stay_whole(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        write_pieces(begin(round % 2), '-', false);
        assert_unchanged();
        assert_unmixed();
    }
}

static void data_gains_no_byte(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct merge *merge = begin(false);
        write_pieces(merge, '\0', true);
        merge_flush(merge);
        assert_unchanged();
    }
}

static size_t drop_newlines(struct text *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++)
        if (text->bytes[i] != '\n')
            text->bytes[kept++] = text->bytes[i];
    return kept;
}

static void tagged_lines_never_mix(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct merge *merge = begin(true);
        write_pieces(merge, '\r', true);
        merge_flush(merge);
        assert_unmixed();
        for (int source = 0; source < SOURCES; source++) {
            size_t length = drop_newlines(&written[source]);
            assert_int_equal(drop_newlines(&shown[source]), length);
            assert_memory_equal(shown[source].bytes, written[source].bytes, length);
        }
    }
}

static void progress_bar_holds_nothing_back(void **state UNUSED)
{
    struct merge *merge = begin(false);
    add(merge, 0, "\r1%", 3);
    add(merge, 2, "line\n", 5);
    add(merge, 0, "\r2%", 3);
    add(merge, 4, "\r9%", 3);
    assert_string_equal(merged.bytes, "\r1%\nline\n\r2%\r9%");
}

int main(void)
{
    loop_open(0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_stay_whole),
        cmocka_unit_test(data_gains_no_byte),
        cmocka_unit_test(tagged_lines_never_mix),
        cmocka_unit_test(progress_bar_holds_nothing_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
