/* Lists of cores or CPUs, as users and the kernel write them. */
#include "launcher/plan/core_list.h"

#include "base/text.h"

#include <limits.h>
#include <stdlib.h>

/* Takes N, N-M or * off the front of `*text`. The end of * is INT_MAX. */
static bool take_range(const char **text, struct span *range)
{
    *range = (struct span){0, INT_MAX};
    if (**text == '*')
        return ++*text;
    if (!text_take_range(text, INT_MAX - 1, &range->first, &range->end))
        return false;
    range->end++;
    return true;
}

/* False if the topology lacks one of them. `cores` count from the start of each part of `scope`. */
static bool add_cores(const struct cpu_topology *topology, enum topology_level scope, struct span parts,
                      enum topology_level unit, struct span cores, struct cpu_mask *mask)
{
    bool complete = parts.end == INT_MAX || parts.end <= topology_count(topology, scope), reached = false;
    for (int i = 0, base = 0; i < topology->cpu_count; i++) {
        const struct cpu *cpu = &topology->cpus[i];
        if (i > 0 && cpu->in[scope] != cpu[-1].in[scope])
            base = cpu->in[unit];
        int core = cpu->in[unit] - base;
        if (cpu->in[scope] >= parts.first && cpu->in[scope] < parts.end && core >= cores.first && core < cores.end) {
            cpus_add(mask, cpu->number);
            reached |= core == cores.end - 1 || cores.end == INT_MAX;
        }
    }
    return complete && reached;
}

/* With no topology it checks only the form. */
bool core_list_select(const char *list, const struct cpu_topology *topology, enum topology_level unit,
                      struct cpu_mask *mask)
{
    enum topology_level scope = LEVEL_HOST;
    for (struct span parts = {0, 1}, range; take_range(&list, &range); list++) {
        if (*list == ':') {
            scope = LEVEL_PACKAGE;
            parts = range;
            continue;
        }
        if (topology && !add_cores(topology, scope, parts, unit, range, mask))
            return false;
        if (*list != ',' && *list != ';')
            return !*list;
    }
    return false;
}

bool core_list_is_valid(const char *list)
{
    return core_list_select(list, NULL, LEVEL_CORE, NULL);
}

bool cpu_list_parse(const char *list, struct cpu_mask *mask)
{
    for (struct span range; take_range(&list, &range) && range.end <= CPU_NUMBERS; list++) {
        while (range.first < range.end)
            cpus_add(mask, range.first++);
        if (*list != ',')
            return !*list;
    }
    return false;
}
