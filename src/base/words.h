/* A growing list of strings, in the form of argv. */
#pragma once

#include "base/memory.h"

#include <string.h>

/* `items` ends with NULL, but is itself null until the first word is added. */
struct words {
    char **items;
    int count;
};

/* The word is not copied. */
static inline void words_add(struct words *words, const char *word)
{
    if ((words->count & (words->count - 1)) == 0)
        words->items = reallocate(words->items, 2 * (size_t)words->count + 2, sizeof *words->items);
    words->items[words->count++] = (char *)word;
    words->items[words->count] = NULL;
}

/* A shallow copy of a NULL-terminated list. `items` is never null. */
static inline struct words words_copy(char *const *list)
{
    struct words words = {.items = allocate_zeroed(1, sizeof(char *))};
    for (; *list; list++)
        words_add(&words, *list);
    return words;
}

/* Splits `text` at blanks, and adds a copy of each word. */
static inline void words_add_each(struct words *words, const char *text)
{
    for (; *(text += strspn(text, " \t")); text += strcspn(text, " \t"))
        words_add(words, format_text("%.*s", (int)strcspn(text, " \t"), text));
}
