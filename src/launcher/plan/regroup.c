/* Packs the ranks of a restarted job onto hosts: whole former hosts first, and then the sets that cannot be parted. */
#include "launcher/plan/regroup.h"

#include "base/memory.h"

#include <string.h>

enum { NOWHERE = -1 };

struct packing {
    const struct former_placement *former;
    const struct hosts *hosts;
    bool *is_lost;
    int *room, *load; /* for each host */
    bool may_overfill;
};

/* Ranks that move as one. */
struct bundle {
    int name, size; /* its former host, or its leader */
    int former_host;
};

static int former_host_of(const struct former_placement *former, int rank)
{
    return map_host_of(&former->map, rank);
}

static bool is_acceptable(const struct packing *packing, bool has_chosen, const int *host_of)
{
    const struct former_placement *former = packing->former;
    int *first = allocate_zeroed((size_t)former->host_count, sizeof *first); /* 1 + the host of its first rank */
    bool is_good = true;
    for (int rank = 0; is_good && rank < former->map.size; rank++) {
        int *shared = &first[former_host_of(former, rank)], host = host_of[rank];
        *shared = *shared ? *shared : 1 + host;
        is_good = host == (has_chosen ? host_of[former->leaders[rank]] : *shared - 1);
    }
    free(first);
    return is_good;
}

static void mark_lost(struct packing *packing)
{
    int count = 0;
    for (int i = 0; i < packing->hosts->count; i++) {
        const struct host *host = packing->hosts->items[i];
        packing->is_lost[i] = hosts_find(&packing->former->lost, host->name);
        count += host->slots && !packing->is_lost[i];
    }
    if (!count)
        memset(packing->is_lost, 0, (size_t)packing->hosts->count * sizeof(bool));
}

/* A host has room for its slots, or for what a new job would put there. If the counts do not hold the job anyway, or
 * there are none, or the job restarts by itself without a host, that is only a wish. */
static void measure_room(struct packing *packing, const struct mapping *mapping, const int *host_of)
{
    int size = packing->former->map.size;
    for (int rank = 0; rank < size; rank++)
        packing->room[host_of[rank]]++;
    int64_t slots = 0;
    for (int i = 0; i < packing->hosts->count; i++) {
        const struct host *host = packing->hosts->items[i];
        int own = (int)min64(mapping->per_host ? mapping->per_host : host->counted ? host->slots : 0, host->max_slots);
        bool is_closed = packing->is_lost[i] || !host->slots || (mapping->not_here && host->here);
        packing->room[i] = is_closed ? NOWHERE : (int)max64(packing->room[i], own);
        slots += is_closed ? 0 : own;
    }
    packing->may_overfill = (slots < size || packing->former->lost.count) && !(mapping->within_slots && slots);
}

static int vacancy(const struct packing *packing, int host)
{
    return packing->room[host] - packing->load[host];
}

static int find_tightest(const struct packing *packing, int size)
{
    int best = NOWHERE;
    for (int host = 0; host < packing->hosts->count; host++)
        if (vacancy(packing, host) >= size && (best == NOWHERE || vacancy(packing, host) < vacancy(packing, best)))
            best = host;
    return best;
}

static int find_emptiest(const struct packing *packing, int size)
{
    int best = NOWHERE;
    for (int host = 0; host < packing->hosts->count; host++)
        if (packing->room[host] != NOWHERE && packing->load[host] + size <= packing->hosts->items[host]->max_slots &&
            (best == NOWHERE || vacancy(packing, host) > vacancy(packing, best)))
            best = host;
    return best;
}

static int compare_bundles(const void *left, const void *right)
{
    const struct bundle *a = left, *b = right;
    return a->size != b->size                 ? b->size - a->size
           : a->former_host != b->former_host ? a->former_host - b->former_host
                                              : a->name - b->name;
}

/* `moved` gets the new host of each former one that fits somewhere as a whole. */
static void move_hosts(struct packing *packing, int *moved)
{
    const struct former_placement *former = packing->former;
    struct bundle *bundles = allocate((size_t)former->host_count, sizeof *bundles);
    for (int i = 0; i < former->host_count; i++) {
        bundles[i] = (struct bundle){i, former->hosts[i].rank_count, i};
        const struct host *same = hosts_find(packing->hosts, former->hosts[i].name);
        if (same && vacancy(packing, same->index) >= bundles[i].size)
            packing->load[moved[i] = same->index] += bundles[i].size;
    }
    qsort(bundles, (size_t)former->host_count, sizeof *bundles, compare_bundles);
    for (const struct bundle *bundle = bundles; bundle < bundles + former->host_count; bundle++)
        if (moved[bundle->name] == NOWHERE && (moved[bundle->name] = find_tightest(packing, bundle->size)) != NOWHERE)
            packing->load[moved[bundle->name]] += bundle->size;
    free(bundles);
}

static char *explain(const struct former_placement *former, const struct bundle *set)
{
    if (set->size == 1)
        return format_text("the hosts that are left have no room for the job's %d ranks", former->map.size);
    char *list = NULL;
    for (int rank = set->name, listed = 0; listed < set->size && listed < 8; rank++)
        if (former->leaders[rank] == set->name)
            append_text(&list, "%s%d", listed++ ? ", " : "", rank);
    char *why = format_text("ranks %s%s share the memory of a window, so they must stay on one host, but none has %d "
                            "slots left for them; raise a host's slots, or name hosts without counts",
                            list, set->size > 8 ? " and more" : "", set->size);
    free(list);
    return why;
}

static char *pack(struct packing *packing, bool keeps_hosts, int *host_of)
{
    const struct former_placement *former = packing->former;
    int size = former->map.size, *moved = allocate((size_t)former->host_count, sizeof *moved);
    for (int i = 0; i < former->host_count; i++)
        moved[i] = NOWHERE;
    memset(packing->load, 0, (size_t)packing->hosts->count * sizeof(int));
    if (keeps_hosts)
        move_hosts(packing, moved);

    struct bundle *sets = allocate((size_t)size, sizeof *sets);
    for (int rank = 0; rank < size; rank++) {
        sets[rank] = (struct bundle){rank, 0, former_host_of(former, rank)};
        host_of[rank] = moved[sets[rank].former_host];
        sets[former->leaders[rank]].size += host_of[rank] == NOWHERE;
    }
    qsort(sets, (size_t)size, sizeof *sets, compare_bundles);
    char *problem = NULL;
    int host = NOWHERE;
    for (const struct bundle *set = sets; set < sets + size && set->size && !problem; set++) {
        if (host == NOWHERE || set->size > 1 || vacancy(packing, host) < 1)
            host = find_tightest(packing, set->size);
        if (host == NOWHERE && packing->may_overfill)
            host = find_emptiest(packing, set->size);
        if (host == NOWHERE)
            problem = explain(former, set);
        else
            packing->load[host_of[set->name] = host] += set->size;
    }
    for (int rank = 0; rank < size; rank++)
        host_of[rank] = host_of[former->leaders[rank]];
    free(sets);
    free(moved);
    return problem;
}

char *regroup(const struct former_placement *former, const struct hosts *hosts, const struct mapping *mapping,
              bool has_chosen, int *host_of)
{
    size_t count = (size_t)hosts->count;
    struct packing packing = {former, hosts, allocate(count, sizeof(bool)), allocate_zeroed(count, sizeof(int)),
                              .load = allocate(count, sizeof(int))};
    mark_lost(&packing);
    char *problem = NULL;
    if (former->lost.count || !is_acceptable(&packing, has_chosen, host_of)) {
        measure_room(&packing, mapping, host_of);
        if ((problem = pack(&packing, true, host_of))) { /* Whole hosts may have taken the only room for a set. */
            free(problem);
            problem = pack(&packing, false, host_of);
        }
    }
    free(packing.is_lost);
    free(packing.room);
    free(packing.load);
    return problem;
}

static const char *former_name(const struct former_placement *former, int host)
{
    return former->host_count == 1 && former->hosts->local ? "localhost" : former->hosts[host].name;
}

bool regroup_moves_none(const struct former_placement *former, const struct hosts *hosts, const int *host_of)
{
    for (int rank = 0; rank < former->map.size; rank++)
        if (hosts_find(hosts, former->hosts[former_host_of(former, rank)].name) != hosts->items[host_of[rank]])
            return false;
    return true;
}

void regroup_list_hosts(const struct former_placement *former, struct hosts *hosts)
{
    for (int i = 0; i < former->host_count; i++) {
        const struct plan_host *host = &former->hosts[i];
        hosts_intern(hosts, &(struct host){(char *)former_name(former, i), (char *)host->user, .port = host->port,
                                           .slots = host->rank_count, .max_slots = RANKS_MAX, .counted = true});
    }
}
