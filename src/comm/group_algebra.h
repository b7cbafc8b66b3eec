/* What a program can ask of groups, and make from them. A new group belongs to the session of its sources. */
#pragma once

#include "object/group.h"

static inline void group_size(const struct group *group, int *size)
{
    *size = group->size;
}

static inline void group_rank(const struct group *group, int *rank)
{
    *rank = group->rank;
}

static inline void group_relation(const struct group *one, struct group *other, int *result)
{
    *result = group_compare(one, other);
}

int group_translate_ranks(const struct group *from, int count, const int ranks[], struct group *to, int translated[]);

void group_union(struct group *one, struct group *other, struct group **created);

/* The intersection if `keep_common`, or else the difference. */
void group_filter(bool keep_common, const struct group *group, struct group *other, struct group **created);

int group_select(bool exclude, const struct group *group, int count, const int ranks[], struct group **created);
int group_select_ranges(bool exclude, const struct group *group, int count, int ranges[][3], struct group **created);
