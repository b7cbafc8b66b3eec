/* Reading what users type: numbers, padded words and misspelt names. */
#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

size_t text_mark_length(const char *text)
{
    const char *rest = text_after(text, "\xef\xbb\xbf");
    return rest ? (size_t)(rest - text) : 0;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool text_to_integer(const char *text, int64_t least, int64_t most, int64_t *value)
{
    char *end;
    errno = 0;
    int64_t parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || parsed < least || parsed > most)
        return false;
    *value = parsed;
    return true;
}

char *text_parse_number(const char *what, const char *text, int least, int most, int *value)
{
    int64_t number;
    if (!text_to_integer(text, least, most, &number))
        return format_text("%s takes a number from %d to %d, not '%.80s'", what, least, most, text);
    *value = (int)number;
    return NULL;
}

static bool are_alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

int text_distance(const char *typed, const char *known)
{
    enum { LONGEST = 64 }; /* no name is longer, so the rest of a word cannot bring it closer */
    int costs[LONGEST + 1][LONGEST + 1];
    int typed_length = (int)strnlen(typed, LONGEST), known_length = (int)strnlen(known, LONGEST);
    for (int i = 0; i <= LONGEST; i++)
        costs[i][0] = costs[0][i] = i;
    for (int t = 1; t <= typed_length; t++)
        for (int k = 1; k <= known_length; k++) {
            int64_t changed = costs[t - 1][k - 1] + !are_alike(typed[t - 1], known[k - 1]);
            if (t > 1 && k > 1 && are_alike(typed[t - 1], known[k - 2]) && are_alike(typed[t - 2], known[k - 1]))
                changed = min64(changed, costs[t - 2][k - 2] + 1);
            costs[t][k] = (int)min64(changed, min64(costs[t - 1][k], costs[t][k - 1]) + 1);
        }
    return costs[typed_length][known_length];
}

bool text_is_close(const char *typed, const char *known)
{
    size_t length = strlen(typed);
    int64_t allowed = min64(min64((int64_t)length, (int64_t)strlen(known)) / 3, 3);
    return (length >= 4 && strncasecmp(typed, known, length) == 0) || text_distance(typed, known) <= allowed;
}

bool text_take_range(const char **text, int limit, int *first, int *last)
{
    char *end = (char *)*text;
    long low = isdigit((unsigned char)*end) ? strtol(end, &end, 10) : -1;
    long high = *end == '-' && isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : low;
    if (low < 0 || high < low || high >= limit)
        return false;
    *first = (int)low;
    *last = (int)high;
    *text = end;
    return true;
}

bool text_is_true(const char *word)
{
    return text_is_among(word, "1 y yes t true on enable enabled");
}

bool text_is_false(const char *word)
{
    return text_is_among(word, "0 n no f false off disable disabled");
}

bool text_is_among(const char *word, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")) > 0; words += length + (words[length] == ' '))
        if (strncasecmp(word, words, length) == 0 && !word[length])
            return true;
    return false;
}
