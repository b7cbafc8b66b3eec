/* Reading text from outside: prefixes, numbers, padded words and misspelt names. */
#pragma once

#include "base/compiler.h"

/* What follows `prefix` in `text`, or NULL if that starts otherwise. The redirect module needs it inline. */
static inline const char *text_after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

/* The length of the byte order mark that some editors put in front of a text, or 0 if it has none. */
size_t text_mark_length(const char *text);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* True if all of `text` is a decimal number within the bounds. */
bool text_to_integer(const char *text, int64_t least, int64_t most, int64_t *value);

/* The same for what a user has typed after `what`. Returns NULL, or a message that the caller frees. */
char *text_parse_number(const char *what, const char *text, int least, int most, int *value);

/* Takes N or N-M, where N <= M < `limit`, off the front of `*text`. */
bool text_take_range(const char **text, int limit, int *first, int *last);

/* The edit distance between two words, ignoring case. Swapping two neighbours is one edit. */
int text_distance(const char *typed, const char *known);

/* Whether `known` is worth suggesting: one edit in three letters, up to three, or the start of it. */
bool text_is_close(const char *typed, const char *known);

/* The words that other launchers take for yes and for no. */
bool text_is_true(const char *word);
bool text_is_false(const char *word);

/* Whether `word` is in the space-separated list `words`, ignoring case. */
bool text_is_among(const char *word, const char *words);
