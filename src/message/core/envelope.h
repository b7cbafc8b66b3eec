/* What a message is matched by, and an index over that. */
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

/* A hash index from envelopes to the entries that carry them, oldest first. */
struct index {
    struct index_entry **buckets;
    size_t bucket_count, keys;
    ptrdiff_t envelope_offset;   /* from an entry to its envelope */
    int32_t any_source, any_tag; /* ANY to leave that field out of the key, or 0 */
};

void index_add(struct index *index, struct index_entry *entry);
void index_remove(struct index *index, struct index_entry *entry);
struct index_entry *index_oldest(const struct index *index, struct envelope key);
void index_free(struct index *index);
