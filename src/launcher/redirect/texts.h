/* The redirect module's string functions. It cannot use the C library's: sanitizers intercept those, and are not ready
 * when the module starts, nor aware of the pages that it maps. */
#pragma once

#include "base/text.h"

#define JOIN(text, room, ...) join_texts(text, room, (const char *const[]){__VA_ARGS__, NULL})

/* Writes as much as fits, and returns the length of the whole, as snprintf does. */
static inline size_t join_texts(char *text, size_t room, const char *const *parts)
{
    size_t length = 0;
    for (; *parts; parts++)
        for (const char *from = *parts; *from; from++, length++)
            if (length < room)
                text[length] = *from;
    if (room)
        text[length < room ? length : room - 1] = '\0';
    return length;
}

/* The place of the first `stop`, or else the length. */
static inline size_t length_before(const char *text, char stop)
{
    size_t length = 0;
    while (text[length] && text[length] != stop)
        length++;
    return length;
}

static inline bool same_text(const char *one, const char *other)
{
    const char *rest = text_after(one, other);
    return rest && !*rest;
}

static inline const char *base_name(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        if (*path == '/')
            base = path + 1;
    return base;
}

/* Whether a list with colons or spaces between its entries has this one. */
static inline bool list_has(const char *list, const char *entry)
{
    for (const char *start = list; *start; start++) {
        const char *rest = start == list || start[-1] == ':' || start[-1] == ' ' ? text_after(start, entry) : NULL;
        if (rest && (!*rest || *rest == ':' || *rest == ' '))
            return true;
    }
    return false;
}

/* False if the list has the entry already, or no room for it. */
static inline bool list_add(char *list, size_t room, const char *entry)
{
    size_t length = length_before(list, '\0');
    if (list_has(list, entry) || length + 1 + length_before(entry, '\0') >= room)
        return false;
    return JOIN(list + length, room - length, length ? ":" : "", entry);
}
