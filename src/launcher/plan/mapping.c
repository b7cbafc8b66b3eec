/* Which host each rank goes to. Ranks are placed in rounds, each of which fills every host's slots once more. */
#include "launcher/plan/mapping.h"

#include "base/memory.h"

static bool has_counts(const struct mapping *mapping, const struct hosts *hosts)
{
    bool counted = mapping->per_host > 0;
    for (int i = 0; i < hosts->count; i++)
        counted |= hosts->items[i]->counted;
    return counted;
}

static int slots_of(const struct mapping *mapping, const struct host *host)
{
    if (mapping->not_here && host->here)
        return 0;
    return mapping->per_host && host->slots ? (int)min64(mapping->per_host, host->max_slots) : host->slots;
}

/* Where no host is named again after another, the order of the hosts is that of the lines. */
static bool follows_lines(const struct mapping *mapping, const struct hosts *hosts)
{
    bool returns = false;
    for (int i = 1; i < hosts->mention_count; i++)
        returns |= hosts->mentions[i].host < hosts->mentions[i - 1].host;
    return mapping->is_sequential ? hosts->mention_count
                                  : returns && mapping->by_line && !mapping->by_host && !mapping->per_host;
}

static int slots_of_line(const struct mapping *mapping, const struct hosts *hosts, struct host_slots line)
{
    return !slots_of(mapping, hosts->items[line.host]) ? 0 : mapping->is_sequential ? line.count > 0 : line.count;
}

int64_t mapping_slots(const struct mapping *mapping, const struct hosts *hosts, int cores)
{
    int64_t slots = 0;
    if (follows_lines(mapping, hosts)) {
        for (int i = 0; i < hosts->mention_count; i++)
            slots += slots_of_line(mapping, hosts, hosts->mentions[i]);
        return slots;
    }
    for (int i = 0; i < hosts->count; i++)
        slots += slots_of(mapping, hosts->items[i]);
    return has_counts(mapping, hosts) ? slots : slots * cores;
}

/* Goes through the lines again and again, and returns how many ranks found room. Lines drop out as their hosts fill. */
static int deal_lines(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of)
{
    struct host_slots *lines = duplicate(hosts->mentions, (size_t)hosts->mention_count, sizeof *lines);
    int *passed = allocate_zeroed((size_t)hosts->count, sizeof *passed), dealt = 0;
    for (int count = hosts->mention_count, left; count > 0 && dealt < ranks; count = mapping->within_slots ? 0 : left) {
        left = 0;
        for (int i = 0; i < count; i++) {
            const struct host *host = hosts->items[lines[i].host];
            int slots = slots_of_line(mapping, hosts, lines[i]), *load = &passed[lines[i].host];
            for (int slot = 0; slot < slots && *load < host->max_slots && dealt < ranks; slot++)
                if (++*load > host->used)
                    host_of[dealt++] = lines[i].host;
            if (slots && *load < host->max_slots)
                lines[left++] = lines[i];
        }
    }
    free(passed);
    free(lines);
    return dealt;
}

/* Fills the free slots, `turn` at a time from each host, with up to `wanted` ranks. Returns how many it placed. */
static int deal(struct host_slots *vacant, int vacant_count, int turn, int wanted, int *host_of)
{
    int dealt = 0;
    while (vacant_count > 0 && dealt < wanted) {
        int left = 0;
        for (int i = 0; i < vacant_count; i++) {
            struct host_slots entry = vacant[i];
            for (int64_t take = min64(entry.count, turn); take > 0 && dealt < wanted; take--) {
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
    struct host_slots *vacant = allocate((size_t)hosts->count, sizeof *vacant);
    int *open = allocate((size_t)hosts->count, sizeof *open), open_count = 0, dealt = 0;
    for (int i = 0; i < hosts->count; i++)
        if (slots_of(mapping, hosts->items[i]) > 0)
            open[open_count++] = i;
    bool counted = has_counts(mapping, hosts);
    int turn = !mapping->by_host ? ranks : mapping->spans ? (int)max64(mapping->turn, 1) : 1;
    for (int64_t round = 0; open_count > 0 && dealt < ranks; round++) {
        int vacant_count = open_count;
        open_count = 0;
        for (int i = 0; i < vacant_count; i++) {
            const struct host *host = hosts->items[open[i]];
            int64_t slots = slots_of(mapping, host), most = mapping->within_slots && counted ? slots : host->max_slots;
            int used = mapping->per_host && mapping->counts_anew ? 0 : host->used;
            most = min64(most, max64(host->max_slots - (host->used - used), 0));
            int64_t from = max64(round * slots, used), to = min64((round + 1) * slots, most);
            vacant[i] = (struct host_slots){open[i], (int)(to - from)};
            if (to < most)
                open[open_count++] = open[i];
        }
        dealt += deal(vacant, vacant_count, turn, ranks - dealt, host_of + dealt);
    }
    free(open);
    free(vacant);
    return dealt;
}

static void renumber(int host_count, int turn, int ranks, int *host_of)
{
    struct host_slots *vacant = allocate((size_t)host_count, sizeof *vacant);
    for (int i = 0; i < host_count; i++)
        vacant[i] = (struct host_slots){i, 0};
    for (int rank = 0; rank < ranks; rank++)
        vacant[host_of[rank]].count++;
    deal(vacant, host_count, turn, ranks, host_of);
    free(vacant);
}

char *mapping_place(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of)
{
    bool by_line = follows_lines(mapping, hosts);
    int dealt = (by_line ? deal_lines : deal_rounds)(mapping, hosts, ranks, host_of);
    if (dealt < ranks)
        return format_text("%d ranks are asked for, but the %shosts have room for %d; add hosts, or raise their %s",
                           ranks, mapping->not_here ? "other " : "", dealt,
                           mapping->within_slots ? "slots" : "slots and max_slots");
    if (mapping->numbering != NUMBER_AS_MAPPED || (!by_line && !mapping->by_host && !has_counts(mapping, hosts)))
        renumber(hosts->count, mapping->numbering == NUMBER_IN_TURNS ? (int)max64(mapping->turn, 1) : ranks, ranks,
                 host_of);
    return NULL;
}
