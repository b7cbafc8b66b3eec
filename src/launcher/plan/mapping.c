/* Which host each rank goes to. Ranks are placed in rounds, each of which fills every host's slots once more. */
#include "launcher/plan/mapping.h"

#include "base/memory.h"

struct free_slots {
    int host, count;
};

static bool has_counts(const struct mapping *mapping, const struct hosts *hosts)
{
    bool counted = mapping->per_host > 0;
    for (int i = 0; i < hosts->count; i++)
        counted |= hosts->items[i]->counted;
    return counted;
}

static int slots_of(const struct mapping *mapping, const struct host *host)
{
    return mapping->per_host && host->slots ? (int)min64(mapping->per_host, host->max_slots) : host->slots;
}

int64_t mapping_slots(const struct mapping *mapping, const struct hosts *hosts, int cores)
{
    if (!has_counts(mapping, hosts))
        return (int64_t)hosts->count * cores;
    int64_t slots = 0;
    for (int i = 0; i < hosts->count; i++)
        slots += slots_of(mapping, hosts->items[i]);
    return slots;
}

/* Fills the free slots, host by host or round-robin, with up to `wanted` ranks. Returns how many it placed. */
static int deal(struct free_slots *vacant, int vacant_count, bool in_turns, int wanted, int *host_of)
{
    int dealt = 0;
    while (vacant_count > 0 && dealt < wanted) {
        int left = 0;
        for (int i = 0; i < vacant_count; i++) {
            struct free_slots entry = vacant[i];
            for (int64_t take = min64(entry.count, in_turns ? 1 : wanted); take > 0 && dealt < wanted; take--) {
                host_of[dealt++] = entry.host;
                entry.count--;
            }
            if (entry.count > 0)
                vacant[left++] = entry;
        }
        vacant_count = left;
    }
    return dealt;
}

/* Returns how many ranks found room. Hosts drop out as they fill, so the time is linear in hosts and ranks. */
static int deal_rounds(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of)
{
    struct free_slots *vacant = allocate((size_t)hosts->count, sizeof *vacant);
    int *open = allocate((size_t)hosts->count, sizeof *open), open_count = 0, dealt = 0;
    for (int i = 0; i < hosts->count; i++)
        if (hosts->items[i]->slots > 0)
            open[open_count++] = i;
    bool counted = has_counts(mapping, hosts);
    for (int64_t round = 0; open_count > 0 && dealt < ranks; round++) {
        int vacant_count = open_count;
        open_count = 0;
        for (int i = 0; i < vacant_count; i++) {
            const struct host *host = hosts->items[open[i]];
            int64_t slots = slots_of(mapping, host), most = mapping->within_slots && counted ? slots : host->max_slots;
            int64_t from = max64(round * slots, host->used), to = min64((round + 1) * slots, most);
            vacant[i] = (struct free_slots){open[i], (int)(to - from)};
            if (to < most)
                open[open_count++] = open[i];
        }
        dealt += deal(vacant, vacant_count, mapping->by_host, ranks - dealt, host_of + dealt);
    }
    free(open);
    free(vacant);
    return dealt;
}

static void renumber(int host_count, bool in_turns, int ranks, int *host_of)
{
    struct free_slots *vacant = allocate((size_t)host_count, sizeof *vacant);
    for (int i = 0; i < host_count; i++)
        vacant[i] = (struct free_slots){i, 0};
    for (int rank = 0; rank < ranks; rank++)
        vacant[host_of[rank]].count++;
    deal(vacant, host_count, in_turns, ranks, host_of);
    free(vacant);
}

char *mapping_place(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of)
{
    int dealt = deal_rounds(mapping, hosts, ranks, host_of);
    if (dealt < ranks)
        return format_text("%d ranks are asked for, but the hosts have room for %d; add hosts, or raise their %s",
                           ranks, dealt, mapping->within_slots ? "slots" : "slots and max_slots");
    if (mapping->numbering != NUMBER_AS_MAPPED || (!mapping->by_host && !has_counts(mapping, hosts)))
        renumber(hosts->count, mapping->numbering == NUMBER_IN_TURNS, ranks, host_of);
    return NULL;
}
