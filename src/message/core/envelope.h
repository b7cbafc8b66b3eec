/* What a message is matched by. */
#pragma once

#include "base/list.h"

/* Wildcards, with the same value in every ABI. */
enum { ANY = -1 };

struct envelope {
    uint64_t context;
    int32_t source, tag;
};

/* A place in a hash index of envelopes. */
struct index_entry {
    struct list same;             /* the entries with the same key, oldest first */
    struct index_entry *next_key; /* for the oldest, the next key in its bucket */
};

static inline bool envelope_matches(const struct envelope *pattern, const struct envelope *message)
{
    return pattern->context == message->context && (pattern->source == message->source || pattern->source == ANY) &&
           (pattern->tag == message->tag || pattern->tag == ANY);
}
