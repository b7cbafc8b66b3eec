/* Slurm's short forms of a list of hosts and of their counts. */
#include "launcher/plan/allocation.h"

#include "base/memory.h"
#include "base/text.h"
#include "launcher/plan/plan.h"

#include <stdio.h>
#include <string.h>

enum { DIGITS_MAX = 18 }; /* so many fit in 63 bits */

struct expansion {
    struct hosts *hosts;
    int count;
    const char *counts; /* those that are still to come */
    int64_t slots, repeats;
    char name[HOST_NAME_LENGTH_MAX + DIGITS_MAX + 1];
};

/* Returns how many digits it has taken: 0 if there is no number. */
static int take_number(const char **text, int64_t *number)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > DIGITS_MAX)
        return 0;
    *number = strtoll(*text, NULL, 10);
    *text += digits;
    return (int)digits;
}

static bool take_mark(const char **text, const char *mark)
{
    const char *rest = text_after(*text, mark);
    *text = rest ? rest : *text;
    return rest != NULL;
}

static char *take_count(struct expansion *state)
{
    const char **text = &state->counts, *start = *text;
    if (!*start)
        return duplicate_text("there are more hosts than counts");
    state->repeats = 1;
    bool valid = take_number(text, &state->slots) && state->slots <= RANKS_MAX;
    if (valid && take_mark(text, "(x"))
        valid = take_number(text, &state->repeats) && state->repeats > 0 && take_mark(text, ")");
    if (valid && (!**text || take_mark(text, ",")))
        return NULL;
    return format_text("'%.40s' is no count such as 2 or 2(x3), of at most %d", start, RANKS_MAX);
}

static char *add_name(struct expansion *state)
{
    if (++state->count > NODES_MAX)
        return format_text("there are more hosts than the limit of %d", NODES_MAX);
    char *problem = state->repeats || !state->counts ? NULL : take_count(state);
    state->repeats--;
    return problem ? problem : hosts_add_slots(state->hosts, state->name, (int)state->slots);
}

/* The name has `length` letters so far, and the rest of its pattern is from `text` to `end`. Each bracket adds a
 * letter, so the limit on a name also limits the depth. */
static char *expand(struct expansion *state, size_t length, const char *text, const char *end)
{
    size_t plain = strcspn(text, "[,");
    if (length + plain > HOST_NAME_LENGTH_MAX)
        return format_text("a host's name is longer than %d letters", HOST_NAME_LENGTH_MAX);
    *(char *)mempcpy(state->name + length, text, plain) = '\0';
    length += plain;
    text += plain;
    if (text == end)
        return add_name(state);

    const char *bracket = text++, *close = strchr(text, ']');
    char *problem = NULL;
    do {
        int64_t first = 0;
        int width = take_number(&text, &first);
        int64_t last = first;
        if (!width || (take_mark(&text, "-") && !take_number(&text, &last)) || last < first ||
            (text != close && *text != ','))
            return format_text("'%.40s' is no list of rising ranges such as [1-3,07]", bracket);
        for (int64_t number = first; !problem && number <= last; number++) {
            int digits = snprintf(state->name + length, DIGITS_MAX + 1, "%0*lld", width, (long long)number);
            problem = expand(state, length + (size_t)digits, close + 1, end);
        }
    } while (!problem && take_mark(&text, ","));
    return problem;
}

/* At the first comma outside brackets. NULL if a bracket stays open. */
static const char *end_of_pattern(const char *text)
{
    while (text && *(text += strcspn(text, "[,")) == '[')
        text = strchr(text, ']');
    return text;
}

char *node_list_parse(struct hosts *hosts, const char *names, const char *counts)
{
    struct expansion state = {.hosts = hosts, .counts = counts};
    char *problem;
    do {
        const char *end = end_of_pattern(names);
        if (!end)
            return format_text("'%.40s' lacks a ']'", names);
        problem = expand(&state, 0, names, end);
        names = end;
    } while (!problem && take_mark(&names, ","));
    if (!problem && counts && (state.repeats || *state.counts))
        return duplicate_text("there are more counts than hosts");
    return problem;
}
