/* Copying a few bytes without a call, and very many without the caches. */
#pragma once

#include "base/compiler.h"

#include <string.h>

static inline ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t bytes, size_t piece)
{
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

enum { COPY_SMALL_LIMIT = 96 };

static inline ALWAYS_INLINE void copy_small(void *to, const void *from, size_t bytes)
{
    if (likely(bytes - 8 <= 8)) {
        copy_both_ends(to, from, bytes, 8);
    } else if (bytes > 32) {
        if (bytes > 64)
            memcpy((char *)to + 32, (const char *)from + 32, 32);
        copy_both_ends(to, from, bytes, 32);
    } else if (bytes > 16) {
        copy_both_ends(to, from, bytes, 16);
    } else if (bytes >= 4) {
        copy_both_ends(to, from, bytes, 4);
    } else if (bytes >= 2) {
        copy_both_ends(to, from, bytes, 2);
    } else if (bytes) {
        *(char *)to = *(const char *)from;
    }
}

/* For a part of a buffer that is too large to stay in the caches: it does not first read the lines that it writes. */
void copy_past_caches(void *to, const void *from, size_t bytes);
