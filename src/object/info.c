/* Info objects. */
#include "object/info.h"

#include "base/memory.h"
#include "base/text.h"
#include "object/error.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

/* The standard's limit. The ABIs differ in whether their constant counts the terminator. */
enum { LONGEST_KEY = MPI_MAX_INFO_KEY < 255 ? MPI_MAX_INFO_KEY : 255 };

struct info_entry {
    char *key, *value;
    int slot;
};

/* The slots count from 1, and form a Fenwick tree, which finds the n-th entry among the gaps. */
struct info_slot {
    struct info_entry *entry;
    int entries; /* in the last `number & -number` slots up to this one */
};

struct info info_environment;

__attribute__((constructor)) static void predefine_environment(void)
{
    object_predefine(&info_environment.object, OBJECT_INFO, (uintptr_t)MPI_INFO_ENV);
}

static int compare_keys(const void *one, const void *other)
{
    return strcmp(((const struct info_entry *)one)->key, ((const struct info_entry *)other)->key);
}

static void discard(struct info *info, struct info_entry *entry)
{
    tdelete(entry, &info->by_key, compare_keys);
    info->slots[entry->slot].entry = NULL;
    for (int slot = entry->slot; slot <= info->used; slot += slot & -slot)
        info->slots[slot].entries--;
    info->count--;
    free(entry->key);
    free(entry->value);
    free(entry);
}

void info_clear(struct info *info)
{
    for (; info->used; info->used--)
        if (info->slots[info->used].entry)
            discard(info, info->slots[info->used].entry);
    free(info->slots);
    info->slots = NULL;
    info->capacity = 0;
}

static void info_destroy(struct object *object)
{
    info_clear((struct info *)object);
}

void info_create(struct info **created)
{
    *created = object_create(OBJECT_INFO, sizeof **created, info_destroy);
}

static void place_last(struct info *info, struct info_entry *entry)
{
    int slot = entry->slot = ++info->used;
    info->slots[slot] = (struct info_slot){entry, 1};
    for (int span = 1; span < (slot & -slot); span *= 2)
        info->slots[slot].entries += info->slots[slot - span].entries;
}

/* Closes the gaps, and leaves as many slots free as there are entries. */
static void make_room(struct info *info)
{
    int used = info->used;
    info->used = 0;
    for (int slot = 1; slot <= used; slot++)
        if (info->slots[slot].entry)
            place_last(info, info->slots[slot].entry);
    info->capacity = 2 * info->count + 4;
    info->slots = reallocate(info->slots, (size_t)info->capacity + 1, sizeof *info->slots);
}

static void append(struct info *info, const char *key, const char *value)
{
    struct info_entry *entry = allocate(1, sizeof *entry);
    *entry = (struct info_entry){.key = duplicate_text(key), .value = duplicate_text(value)};
    if (!tsearch(entry, &info->by_key, compare_keys))
        die_of_memory("another info key");
    if (info->used == info->capacity)
        make_room(info);
    place_last(info, entry);
    info->count++;
}

static const struct info_entry *nth(const struct info *info, int n)
{
    int slot = 0;
    for (int span = 1 << (31 - __builtin_clz((unsigned)info->used)); span; span /= 2)
        if (slot + span <= info->used && info->slots[slot + span].entries <= n) {
            slot += span;
            n -= info->slots[slot].entries;
        }
    return info->slots[slot + 1].entry;
}

void info_dup(const struct info *info, struct info **created)
{
    info_create(created);
    for (int n = 0; n < info->count; n++) {
        const struct info_entry *entry = nth(info, n);
        append(*created, entry->key, entry->value);
    }
}

static struct info_entry *find(const struct info *info, const char *key)
{
    struct info_entry **place = tfind(&(struct info_entry){.key = (char *)key}, &info->by_key, compare_keys);
    return place ? *place : NULL;
}

const char *info_value(const struct info *info, const char *key)
{
    const struct info_entry *entry = info ? find(info, key) : NULL;
    return entry ? entry->value : NULL;
}

bool info_text_is(const char *text, const char *word)
{
    text += strspn(text, " ");
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && text[length + strspn(text + length, " ")] == '\0';
}

int info_read_bool(const struct info *info, const char *key, bool *value)
{
    const char *text = info_value(info, key);
    if (!text)
        return MPI_SUCCESS;
    if (!info_text_is(text, "true") && !info_text_is(text, "false"))
        return fail(MPI_ERR_INFO_VALUE, "%s is \"%s\", but must be true or false", key, text);
    *value = info_text_is(text, "true");
    return MPI_SUCCESS;
}

int info_read_alignment(const struct info *info, int64_t *alignment)
{
    const char *text = info_value(info, "mpi_minimum_memory_alignment");
    int64_t wanted = 1;
    if (text && (!text_to_integer(text, 1, PTRDIFF_MAX, &wanted) || (wanted & (wanted - 1)) != 0))
        return fail(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is \"%s\", but must be a power of two", text);
    *alignment = max64(*alignment, wanted);
    return MPI_SUCCESS;
}

static int check_key(const char *key)
{
    size_t length = strlen(key);
    if (length == 0 || length > LONGEST_KEY)
        return fail(MPI_ERR_INFO_KEY, "key has %zu characters, but must have 1 to %d", length, LONGEST_KEY);
    return MPI_SUCCESS;
}

int info_set(struct info *info, const char *key, const char *value)
{
    int error = check_key(key);
    if (error)
        return error;
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return fail(MPI_ERR_INFO_VALUE, "the value of \"%s\" has %zu characters, but may have %d", key, strlen(value),
                    MPI_MAX_INFO_VAL);
    struct info_entry *entry = find(info, key);
    if (entry) {
        free(entry->value);
        entry->value = duplicate_text(value);
    } else {
        append(info, key, value);
    }
    return MPI_SUCCESS;
}

int info_delete(struct info *info, const char *key)
{
    int error = check_key(key);
    if (error)
        return error;
    struct info_entry *entry = find(info, key);
    if (!entry)
        return fail(MPI_ERR_INFO_NOKEY, "info has no key \"%s\"", key);
    discard(info, entry);
    return MPI_SUCCESS;
}

/* Copies what fits in `room` bytes, and gives the whole value's length. Only `found` is written for an absent key. */
static int read_value(const struct info *info, const char *key, size_t room, char *value, int *length, int *found)
{
    int error = check_key(key);
    if (error)
        return error;
    const char *text = info_value(info, key);
    *found = text != NULL;
    if (text)
        *length = snprintf(value, room, "%s", text);
    return MPI_SUCCESS;
}

int info_get(const struct info *info, const char *key, int longest, char *value, int *found)
{
    int length;
    return read_value(info, key, (size_t)min64(longest, MPI_MAX_INFO_VAL) + 1, value, &length, found);
}

int info_get_string(const struct info *info, const char *key, int *room, char *value, int *found)
{
    if (*room < 0)
        return fail(MPI_ERR_ARG, "buflen is %d, but must be at least 0", *room);
    int length = -1, error = read_value(info, key, (size_t)*room, value, &length, found);
    if (length >= 0)
        *room = length + 1;
    return error;
}

int info_get_valuelen(const struct info *info, const char *key, int *length, int *found)
{
    return read_value(info, key, 0, NULL, length, found);
}

void info_get_nkeys(const struct info *info, int *count)
{
    *count = info->count;
}

int info_get_nthkey(const struct info *info, int n, char *key)
{
    if (n >= info->count)
        return fail(MPI_ERR_ARG, "n is %d, but info has %d keys", n, info->count);
    (void)snprintf(key, LONGEST_KEY + 1, "%s", nth(info, n)->key);
    return MPI_SUCCESS;
}
