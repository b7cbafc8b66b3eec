/* Grouping members by NUMA node and by cache. */
#include "collective/member_groups.h"

#include "base/memory.h"

static bool are_together(struct cpu_locality one, struct cpu_locality other, bool by_cache)
{
    return one.node == other.node && (!by_cache || one.cache == other.cache);
}

/* The search for an earlier member of the same group ends at once where ranks are placed in blocks. */
static int count_groups(const struct cpu_locality *localities, int size, bool by_cache)
{
    int count = 0;
    for (int member = 0; member < size; member++) {
        int earlier = member - 1;
        while (earlier >= 0 && !are_together(localities[earlier], localities[member], by_cache))
            earlier--;
        count += earlier < 0;
    }
    return count;
}

static struct holders group_around(const struct cpu_locality *localities, int size, int own, bool by_cache,
                                   int *members)
{
    struct holders group = {.members = members};
    for (int member = 0; member < size; member++) {
        if (member == own)
            group.position = group.count;
        if (are_together(localities[member], localities[own], by_cache))
            members[group.count++] = member;
    }
    return group;
}

/* The largest power of two that divides each boundary between groups. There must be one. */
static int aligned_width(const struct cpu_locality *localities, int size, bool by_cache)
{
    int boundaries = 0;
    for (int member = 1; member < size; member++)
        boundaries |= are_together(localities[member - 1], localities[member], by_cache) ? 0 : member;
    return boundaries & -boundaries;
}

COLD struct member_groups member_groups_of(const struct cpu_locality *localities, int size, int member)
{
    struct member_groups groups = {.width = 1, .memory = allocate(3 * (size_t)size, sizeof(int))};
    int *room = groups.memory;
    for (int by_cache = 0, coarser = 1; by_cache <= 1; by_cache++) {
        int count = count_groups(localities, size, by_cache);
        if (count == coarser || count * LEAST_GROUP > size)
            continue;
        coarser = count;
        groups.tiers[groups.tier_count++] = group_around(localities, size, member, by_cache, room);
        room += size;
        int width = aligned_width(localities, size, by_cache);
        groups.width = width >= LEAST_GROUP ? width : groups.width;
    }
    /* The members at one place of all full blocks divide what that place has combined. */
    int blocks = size / groups.width, count = blocks * groups.width;
    for (int position = 0; position < count; position++)
        room[position] = position % blocks * groups.width + position / blocks;
    groups.reducers =
        (struct holders){room, count, member < count ? member % groups.width * blocks + member / groups.width : count};
    return groups;
}
