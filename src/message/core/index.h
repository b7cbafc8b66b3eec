/* A hash index from envelopes to the entries that carry them, oldest first. */
#pragma once

#include "message/core/envelope.h"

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
