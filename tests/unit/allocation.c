/* A random allocation, written as each scheduler writes it, is read back as it was drawn. */
#include "launcher/plan/allocation.h"

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { ROUNDS = 500, PATTERNS = 4, BRACKETS = 3, RANGES = 2, SPAN = 3, NAME = 64, HOSTS = 1024, TEXT = 1 << 18 };

static uint64_t seed;
static struct {
    char name[NAME];
    int slots;
} drawn[HOSTS];
static int drawn_count;
static char text[TEXT], counts[TEXT];

static int draw(int limit)
{
    return (int)(mix64(++seed) % (uint64_t)limit);
}

PRINTF_LIKE(2) static void append(char *to, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    assert_true(vsprintf(strchr(to, '\0'), format, arguments) >= 0);
    va_end(arguments);
}

/* Writes a bracket, and multiplies the names from `first` on by its numbers. */
static void draw_bracket(int first)
{
    char numbers[RANGES * SPAN][NAME] = {0};
    int count = 0, next = (int[]){0, 7, 97, 9998}[draw(4)];
    for (int range = 0, ranges = 1 + draw(RANGES); range < ranges; range++, next += draw(3)) {
        int width = draw(6), span = 1 + draw(SPAN);
        append(text, "%c%0*d", range ? ',' : '[', width, next);
        for (int i = 0; i < span; i++)
            append(numbers[count++], "%0*d", width, next++);
        if (span > 1)
            append(text, "-%s", numbers[count - 1]);
    }
    append(text, "]");
    int stems = drawn_count - first;
    for (int i = stems * count - 1; i >= 0; i--) {
        drawn[first + i] = drawn[first + i / count];
        append(drawn[first + i].name, "%s", numbers[i % count]);
    }
    drawn_count = first + stems * count;
}

static void extend(int first, const char *letters)
{
    append(text, "%s", letters);
    for (int i = first; i < drawn_count; i++)
        append(drawn[i].name, "%s", letters);
}

/* Leaves Slurm's form in `text` and `counts`. */
static void draw_allocation(void)
{
    drawn_count = 0;
    *text = *counts = '\0';
    for (int pattern = 0, patterns = 1 + draw(PATTERNS); pattern < patterns; pattern++) {
        int first = drawn_count++;
        *drawn[first].name = '\0';
        append(text, "%s", pattern ? "," : "");
        extend(first, (const char *[]){"drawn", "gpu-a", "c0", "Rack_"}[pattern]);
        for (int brackets = draw(BRACKETS + 1); brackets > 0; brackets--) {
            draw_bracket(first);
            extend(first, brackets > 1 ? "n" : (const char *[]){"", "-ib", ".example"}[draw(3)]);
        }
    }
    for (int i = 0; i < drawn_count;) {
        int slots = 1 + draw(3), repeats = 1 + draw(drawn_count - i);
        append(counts, "%s%d", i ? "," : "", slots);
        if (repeats > 1)
            append(counts, "(x%d)", repeats);
        while (repeats-- > 0)
            drawn[i++].slots = slots;
    }
}

static void expect_drawn(const char *job, const char *variable, const char *value)
{
    struct hosts hosts = {0};
    setenv(job, "7", 1);
    setenv(variable, value, 1);
    assert_null(allocation_read(&hosts));
    assert_int_equal(hosts.count, drawn_count);
    for (int i = 0; i < drawn_count; i++) {
        assert_string_equal(hosts.items[i]->name, drawn[i].name);
        assert_int_equal(hosts.items[i]->slots, drawn[i].slots);
    }
    hosts_clear(&hosts);
    unsetenv(job);
    unsetenv(variable);
}

/* A host's slots come in rounds, as when it is in several queues or chunks. */
static const char *write_file(const char *after_name)
{
    FILE *file = fopen("hosts", "w");
    assert_non_null(file);
    const char *end = (const char *[]){"\n", "\r\n", " \n\n"}[draw(3)];
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < drawn_count; i++)
            if (round < drawn[i].slots)
                assert_true(fprintf(file, "%s%s%s", drawn[i].name, after_name, end) > 0);
    assert_int_equal(fclose(file), 0);
    return "hosts";
}

static void each_scheduler_gives_what_was_drawn(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        draw_allocation();
        setenv("SLURM_TASKS_PER_NODE", counts, 1);
        expect_drawn("SLURM_JOB_ID", "SLURM_JOB_NODELIST", text);
        if (round % 10)
            continue;
        expect_drawn("JOB_ID", "PE_HOSTFILE", write_file(" 1 all.q@host 0,1:0,2"));
        expect_drawn("PBS_JOBID", "PBS_NODEFILE", write_file(""));
        expect_drawn("LSB_JOBID", "LSB_DJOB_HOSTFILE", write_file(""));
        *text = '\0';
        for (int i = 0; i < drawn_count; i++)
            append(text, "%s %d ", drawn[i].name, drawn[i].slots);
        expect_drawn("LSB_JOBID", "LSB_MCPU_HOSTS", text);
    }
}

static void expect_refusal(const char *names, const char *slots, const char *cause)
{
    struct hosts hosts = {0};
    char *problem = node_list_parse(&hosts, names, slots);
    if (!problem || !strstr(problem, cause))
        fail_msg("'%.80s' with '%s' gives: %s", names, slots, problem ? problem : "no problem");
    free(problem);
    hosts_clear(&hosts);
}

static void a_list_without_one_of_its_brackets_is_refused(void **state UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        draw_allocation();
        char *bracket = strpbrk(text + draw((int)strlen(text)), "[]");
        if (!bracket)
            continue;
        memmove(bracket, bracket + 1, strlen(bracket));
        expect_refusal(text, counts, "");
    }
}

static void mistakes_and_excess_are_named(void **state UNUSED)
{
    expect_refusal("a[3-1]", "1(x3)", "rising ranges");
    expect_refusal("a[]", "1", "rising ranges");
    expect_refusal("a[1,]", "1", "rising ranges");
    expect_refusal("a[1-9999999999999999999]", "1", "rising ranges");
    expect_refusal("a[1-2", "1(x2)", "lacks a ']'");
    expect_refusal("a,,b", "1(x3)", "not a host's name");
    expect_refusal("-oBad", "1", "not a host's name");
    expect_refusal("a[1-3]", "1(x2)", "more hosts than counts");
    expect_refusal("a[1-3]", "1(x3),1", "more counts than hosts");
    expect_refusal("a[1-3]", "1(x4)", "more counts than hosts");
    expect_refusal("a", "1(x0)", "no count");
    expect_refusal("a", "2x", "no count");
    expect_refusal("a", "99999999999", "no count");
    expect_refusal("a[1-999999999999]b[1-999999999]", "1(x999999999999)", "limit of 262144");
    *text = '\0';
    for (int i = 0; i < 1000; i++)
        append(text, "[1]");
    expect_refusal(text, "1", "longer than 255");
}

int main(void)
{
    const char *given = getenv("SEED");
    seed = given ? mix64(strtoull(given, NULL, 10)) : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_scheduler_gives_what_was_drawn),
                                       cmocka_unit_test(a_list_without_one_of_its_brackets_is_refused),
                                       cmocka_unit_test(mistakes_and_excess_are_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
