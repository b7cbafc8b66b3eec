/* Info objects: keys with values, in the order in which they were first set. */
#pragma once

#include "object/object.h"

struct info {
    struct object object;
    struct info_slot *slots; /* in order; a deleted entry leaves a gap */
    void *by_key;            /* a search tree of the entries */
    int count, used, capacity;
};

/* MPI_INFO_ENV. */
extern HIDDEN struct info info_environment;

/* Null if the key is absent, or `info` is null. */
const char *info_value(const struct info *info, const char *key);

/* Leaves `value` as it is if the key is absent. Letter case and surrounding spaces do not matter. */
int info_read_bool(const struct info *info, const char *key, bool *value);

/* The same for mpi_minimum_memory_alignment. It only ever raises `alignment`. */
int info_read_alignment(const struct info *info, int64_t *alignment);

/* Whether `text` is `word`, but for letter case and surrounding spaces. */
bool info_text_is(const char *text, const char *word);

void info_create(struct info **created);
void info_dup(const struct info *info, struct info **created);
void info_clear(struct info *info);
int info_set(struct info *info, const char *key, const char *value);
int info_delete(struct info *info, const char *key);
int info_get(const struct info *info, const char *key, int longest, char *value, int *found);
int info_get_string(const struct info *info, const char *key, int *room, char *value, int *found);
int info_get_valuelen(const struct info *info, const char *key, int *length, int *found);
void info_get_nkeys(const struct info *info, int *count);
int info_get_nthkey(const struct info *info, int n, char *key);
