/* The root's table of findings. Those with the same lines are one, although their addresses may differ. */
#include "launcher/monitor/findings.h"

#include "base/memory.h"
#include "job/finding_wire.h"
#include "launcher/wire/loop.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* The time that other ranks have to join a finding before it is printed. */
enum { GATHER_MS = 2000 };
/* Of mistakes, and of notes. */
enum { DISTINCT_MAX = 512, RANGES_SHOWN = 6 };

static struct gathered {
    char *key, *sentence;
    int kind, call_count;
    bool is_printed;
    struct gathered_call {
        char *text;
        uint8_t *ranks; /* a bit for each */
    } calls[FINDING_CALLS_MAX];
    uint8_t *senders, *late_senders;
} * table[2 * DISTINCT_MAX];
static int count, mistakes;
static bool is_strict;

static const struct launch *launch;
static void (*print_meanwhile)(const char *text);

static uint8_t *no_ranks(void)
{
    return allocate_zeroed((size_t)launch->map.size / 8 + 1, 1);
}

static bool has_rank(const uint8_t *ranks, int rank)
{
    return rank < launch->map.size && ranks[rank / 8] >> rank % 8 & 1;
}

static void add_rank(uint8_t *ranks, int rank)
{
    if (rank >= 0 && rank < launch->map.size)
        ranks[rank / 8] |= (uint8_t)(1 << rank % 8);
}

static void append_ranks(char **text, const uint8_t *ranks)
{
    int total = 0, ranges = 0, shown = 0;
    for (int rank = 0; rank < launch->map.size; rank++)
        total += has_rank(ranks, rank);
    append_text(text, "%s", total > 1 ? "ranks " : total ? "rank " : "another job");
    for (int first = 0, last; shown < total && ranges < RANGES_SHOWN; first = last + 1) {
        while (!has_rank(ranks, first))
            first++;
        for (last = first; has_rank(ranks, last + 1);)
            last++;
        append_text(text, "%s%d", ranges++ ? ", " : "", first);
        if (last > first)
            append_text(text, "-%d", last);
        shown += last - first + 1;
    }
    if (shown < total)
        append_text(text, " and %d more", total - shown);
}

static void append_calls(char **text, const struct gathered *finding)
{
    for (int i = 0; i < finding->call_count; i++) {
        append_text(text, "\n  ");
        append_ranks(text, finding->calls[i].ranks);
        append_text(text, ": %s", finding->calls[i].text);
    }
}

static void show(struct gathered *finding, void (*print)(const char *text))
{
    char *text = format_text("%s: %s", finding_severity(finding->kind), finding->sentence);
    append_calls(&text, finding);
    print(text);
    free(text);
    finding->is_printed = true;
}

/* Timers of the same length ring in no certain order. */
static void on_due(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    static int next;
    show(table[next++], print_meanwhile);
}

static struct gathered *find_or_add(const struct sent_finding *sent)
{
    char *key = format_text("%" PRIx64 " %d", sent->format_hash, sent->kind);
    for (int i = 0; i < sent->call_count; i++)
        append_text(&key, "\n%s%s", sent->calls[i].name, sent->calls[i].place);
    int at = 0;
    while (at < count && strcmp(table[at]->key, key) != 0)
        at++;
    if (at < count || (sent->kind < FIRST_NOTE ? mistakes : count - mistakes) == DISTINCT_MAX) {
        free(key);
        return at < count ? table[at] : NULL;
    }
    struct gathered *finding = table[count++] = allocate(1, sizeof *finding);
    *finding =
        (struct gathered){key, duplicate_text(sent->sentence), sent->kind, sent->call_count, .senders = no_ranks()};
    for (int i = 0; i < sent->call_count; i++)
        finding->calls[i] =
            (struct gathered_call){format_text("%s%s", sent->calls[i].name, sent->calls[i].place), no_ranks()};
    mistakes += sent->kind < FIRST_NOTE;
    loop_call_after(GATHER_MS, on_due, NULL);
    return finding;
}

void findings_on_message(const struct control_message *message)
{
    struct sent_finding sent = {0};
    struct gathered *finding =
        deserialize(pass_sent_finding, &sent, message->bytes, message->length) ? find_or_add(&sent) : NULL;
    if (!finding)
        return;
    is_strict |= sent.is_strict;
    if (finding->is_printed && !has_rank(finding->senders, message->rank)) {
        finding->late_senders = finding->late_senders ? finding->late_senders : no_ranks();
        add_rank(finding->late_senders, message->rank);
    }
    add_rank(finding->senders, message->rank);
    for (int i = 0; i < finding->call_count && i < sent.call_count; i++)
        add_rank(finding->calls[i].ranks, sent.calls[i].rank);
}

bool findings_exist(void)
{
    return count > 0;
}

static char *without_digits(const char *text)
{
    char *copy = duplicate_text(text), *end = copy;
    for (; *text; text++)
        if (!isdigit((unsigned char)*text))
            *end++ = *text;
    *end = '\0';
    return copy;
}

/* The rank that has ended the job need not be the one whose numbers the finding has. */
static bool is_told_by(const struct gathered *finding, const char *last_word)
{
    char *sentence = without_digits(finding->sentence), *whole = without_digits(last_word);
    bool is_told = finding->kind < FIRST_NOTE && strstr(whole, sentence);
    free(sentence);
    free(whole);
    return is_told;
}

int findings_close(void (*print)(const char *text), char **last_word)
{
    bool has_added = false;
    for (int i = 0; i < count; i++) {
        if (table[i]->is_printed)
            continue;
        if (!*last_word || !is_told_by(table[i], *last_word)) {
            show(table[i], print);
        } else if (!has_added) {
            append_calls(last_word, table[i]);
            has_added = true;
        }
    }
    for (int i = 0; i < count; i++) {
        if (!table[i]->late_senders || !table[i]->call_count)
            continue;
        char *text = format_text("finding number %d above came later from ", i + 1);
        append_ranks(&text, table[i]->late_senders);
        append_text(&text, " too");
        print(text);
        free(text);
    }
    return is_strict ? mistakes : 0;
}

void findings_open(const struct launch *job_launch, void (*print)(const char *text))
{
    launch = job_launch;
    print_meanwhile = print;
}
