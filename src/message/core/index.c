/* The hash index. A bucket chains one entry for each key, so that many equal envelopes slow no other look-up. */
#include "message/core/envelope.h"

#include "base/memory.h"

enum { FIRST_BUCKET_COUNT = 64 };

static struct envelope key_of(const struct index *index, const struct index_entry *entry)
{
    struct envelope key = *(const struct envelope *)displace(entry, index->envelope_offset);
    key.source |= index->any_source;
    key.tag |= index->any_tag;
    return key;
}

/* Neighbouring tags get neighbouring buckets, which keeps a sweep over tags in the cache. */
static struct index_entry **bucket_of(const struct index *index, struct envelope key)
{
    uint64_t scattered = mix64(key.context ^ ((uint64_t)(uint32_t)key.source << 32 | (uint32_t)key.tag >> 4));
    return &index->buckets[(scattered + (uint32_t)key.tag) & (index->bucket_count - 1)];
}

/* The link that points to the key's oldest entry, or the null link that ends its bucket. */
static struct index_entry **place_of(const struct index *index, struct envelope key)
{
    struct index_entry **place = bucket_of(index, key);
    for (; *place; place = &(*place)->next_key) {
        struct envelope found = key_of(index, *place);
        if (found.context == key.context && found.source == key.source && found.tag == key.tag)
            break;
    }
    return place;
}

static void grow(struct index *index)
{
    struct index old = *index;
    index->bucket_count = old.bucket_count ? 4 * old.bucket_count : FIRST_BUCKET_COUNT;
    index->buckets = allocate_zeroed(index->bucket_count, sizeof(struct index_entry *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct index_entry *entry = old.buckets[i], *next; entry; entry = next) {
            struct index_entry **bucket = bucket_of(index, key_of(index, entry));
            next = entry->next_key;
            entry->next_key = *bucket;
            *bucket = entry;
        }
    }
    free(old.buckets);
}

void index_add(struct index *index, struct index_entry *entry)
{
    if (2 * index->keys >= index->bucket_count)
        grow(index);
    struct index_entry **place = place_of(index, key_of(index, entry));
    if (*place) {
        list_append(&(*place)->same, &entry->same);
        return;
    }
    list_init(&entry->same);
    entry->next_key = NULL;
    *place = entry;
    index->keys++;
}

void index_remove(struct index *index, struct index_entry *entry)
{
    struct index_entry **place = place_of(index, key_of(index, entry));
    if (list_is_empty(&entry->same)) {
        *place = entry->next_key;
        index->keys--;
        return;
    }
    if (*place == entry) {
        *place = CONTAINER_OF(entry->same.next, struct index_entry, same);
        (*place)->next_key = entry->next_key;
    }
    list_remove(&entry->same);
}

struct index_entry *index_oldest(const struct index *index, struct envelope key)
{
    return index->keys ? *place_of(index, key) : NULL;
}

void index_free(struct index *index)
{
    free(index->buckets);
    index->buckets = NULL;
    index->bucket_count = index->keys = 0;
}
