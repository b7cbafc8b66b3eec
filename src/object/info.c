/* Info objects. */
#include "object/info.h"

#include "base/memory.h"
#include "base/text.h"
#include "object/error.h"

#include <stdio.h>
#include <string.h>

/* The standard's limit. The ABIs differ in whether their constant counts the terminator. */
enum { LONGEST_KEY = MPI_MAX_INFO_KEY < 255 ? MPI_MAX_INFO_KEY : 255 };

struct info info_environment;

__attribute__((constructor)) static void predefine_environment(void)
{
    object_predefine(&info_environment.object, OBJECT_INFO, (uintptr_t)MPI_INFO_ENV);
}

void info_clear(struct info *info)
{
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
    info->entries = NULL;
    info->count = info->capacity = 0;
}

static void info_destroy(struct object *object)
{
    info_clear((struct info *)object);
}

void info_create(struct info **created)
{
    *created = object_create(OBJECT_INFO, sizeof **created, info_destroy);
}

static void append(struct info *info, const char *key, const char *value)
{
    if (info->count == info->capacity) {
        info->capacity = 2 * info->capacity + 4;
        info->entries = reallocate(info->entries, (size_t)info->capacity, sizeof *info->entries);
    }
    info->entries[info->count++] = (struct info_entry){duplicate_text(key), duplicate_text(value)};
}

void info_dup(const struct info *info, struct info **created)
{
    info_create(created);
    for (int i = 0; i < info->count; i++)
        append(*created, info->entries[i].key, info->entries[i].value);
}

static struct info_entry *find(const struct info *info, const char *key)
{
    for (int i = 0; i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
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

void info_set_memory_kinds(struct info *info)
{
    info_set(info, "mpi_memory_alloc_kinds", "mpi,system");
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
    free(entry->key);
    free(entry->value);
    info->count--;
    memmove(entry, entry + 1, (size_t)(info->entries + info->count - entry) * sizeof *entry);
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
    (void)snprintf(key, LONGEST_KEY + 1, "%s", info->entries[n].key);
    return MPI_SUCCESS;
}
