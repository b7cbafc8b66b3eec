/* Maps ranks to parts of the host (packages, caches, cores), divides each part's CPUs, and then numbers the ranks. */
#include "launcher/plan/binding.h"

#include "base/diagnostic.h"
#include "base/memory.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

/* Places in the topology's order, up to but not including `end`. */
struct span {
    int first, end;
};

struct cpu_share {
    struct span span;
    bool bound;
    int part, turn; /* its part of the host, and its index among that part's shares */
};

struct binder {
    struct binding binding;
    struct cpu_topology topology;
    struct cpu_share *shares; /* by local rank; NULL: none is bound */
};

static enum topology_level core_level(const struct binding *binding)
{
    return binding->use_threads || binding->bind_to == LEVEL_THREAD ? LEVEL_THREAD : LEVEL_CORE;
}

/* Takes N, N-M or * off the front of `*text`. The end of * is INT_MAX. */
static bool take_range(const char **text, struct span *range)
{
    *range = (struct span){0, INT_MAX};
    if (**text == '*')
        return ++*text;
    char *end = (char *)*text;
    long first = isdigit((unsigned char)*end) ? strtol(end, &end, 10) : -1;
    long last = *end == '-' && isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : first;
    if (first < 0 || last < first || last >= INT_MAX - 1)
        return false;
    *range = (struct span){(int)first, (int)last + 1};
    *text = end;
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
static bool select_cores(const char *list, const struct cpu_topology *topology, enum topology_level unit,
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
    return select_cores(list, NULL, LEVEL_CORE, NULL);
}

static struct cpu_mask listed_cpus(const struct binding *binding, const struct cpu_topology *topology, const char *list)
{
    struct cpu_mask mask = {0};
    if (!select_cores(list, topology, core_level(binding), &mask))
        die("the cores %s are not all there: the job may use %d, in %d package(s), and both count from 0", list,
            topology_count(topology, core_level(binding)), topology_count(topology, LEVEL_PACKAGE));
    return mask;
}

static bool is_cache(int level)
{
    return level >= LEVEL_L3 && level <= LEVEL_L1;
}

static bool is_explicit(const struct binding *binding)
{
    return binding->map_by || binding->bind_to > LEVEL_NONE || binding->width || *binding->cpu_set;
}

static struct cpu_topology read_topology(const struct binding *binding, const struct cpu_mask *allowed)
{
    bool with_caches = is_cache(binding->map_by) || is_cache(binding->rank_by) || is_cache(binding->bind_to);
    struct cpu_topology topology = topology_read(allowed, with_caches);
    if (!topology.cpu_count && is_explicit(binding))
        die("mapping and binding need hwloc (libhwloc.so.15) and a Tutti that was built with it; install those, or "
            "leave the options out");
    if (!*binding->cpu_set)
        return topology;
    struct cpu_mask listed = listed_cpus(binding, &topology, binding->cpu_set);
    free(topology.cpus);
    return topology_read(&listed, with_caches);
}

int binding_count_here(const struct binding *binding, enum topology_level level)
{
    struct cpu_mask allowed = cpus_allowed();
    struct cpu_topology topology = read_topology(binding, &allowed);
    int count = topology_count(&topology, level == LEVEL_CORE ? core_level(binding) : level);
    free(topology.cpus);
    return count ? count : cpus_count(&allowed);
}

/* Two CPUs can be shared in only one way, whatever hwloc would say about them. */
static struct cpu_topology pair_of(const struct cpu_mask *allowed)
{
    struct cpu_topology pair = {.cpus = allocate(2, sizeof(struct cpu))};
    for (int cpu = 0; pair.cpu_count < 2; cpu++)
        if (cpus_have(allowed, cpu)) {
            int index = pair.cpu_count++;
            pair.cpus[index] = (struct cpu){cpu, {[LEVEL_CORE] = index, [LEVEL_THREAD] = index}};
        }
    return pair;
}

/* The CPUs of `count` parts of a level. */
static struct span span_of(const struct cpu_topology *topology, enum topology_level level, int first, int count)
{
    struct span span = {0, 0};
    for (int i = 0; i < topology->cpu_count; i++) {
        span.first += topology->cpus[i].in[level] < first;
        span.end += topology->cpus[i].in[level] < first + count;
    }
    return span;
}

static int count_in(const struct cpu_topology *topology, struct span span, enum topology_level level)
{
    return topology->cpus[span.end - 1].in[level] - topology->cpus[span.first].in[level] + 1;
}

/* The level in which a rank's share is counted, such as cores. */
static enum topology_level unit_of(const struct binding *binding)
{
    return binding->bind_to > LEVEL_NONE && !binding->width ? (enum topology_level)binding->bind_to
                                                            : core_level(binding);
}

static struct cpu_share share_in(const struct binder *binder, struct span part, int ranks, int turn)
{
    const struct cpu_topology *topology = &binder->topology;
    const struct binding *binding = &binder->binding;
    enum topology_level unit = unit_of(binding);
    int units = count_in(topology, part, unit), width = binding->width ? binding->width : 1, offset = turn % units;
    if (binding->width) {
        if ((int64_t)ranks * width > units)
            die("%d rank(s) with %d cores each do not fit the %d that they are mapped to", ranks, width, units);
        offset = turn * width;
    } else if (!binding->bind_to) {
        unit = ranks > units ? LEVEL_THREAD : unit;
        units = count_in(topology, part, unit);
        if (ranks > units)
            return (struct cpu_share){.span = part};
        width = units / ranks;
        offset = turn * units / ranks; /* what is left over lies between the shares, so all sockets are used */
    }
    struct span span = span_of(topology, unit, topology->cpus[part.first].in[unit] + offset, width);
    if (binding->bind_to)
        span = span_of(topology, binding->bind_to, topology->cpus[span.first].in[binding->bind_to],
                       count_in(topology, span, binding->bind_to));
    return (struct cpu_share){.span = span, .bound = true};
}

static enum topology_level mapped_level(const struct binding *binding)
{
    int level = binding->map_by ? binding->map_by : binding->bind_to;
    return !level || (binding->width && level >= LEVEL_CORE) ? LEVEL_HOST : level;
}

/* Assigns ranks to parts round-robin. A full part is skipped until all are full. */
static void share_out(struct binder *binder, int ranks)
{
    const struct cpu_topology *topology = &binder->topology;
    const struct binding *binding = &binder->binding;
    enum topology_level level = mapped_level(binding);
    int part_count = topology_count(topology, level), most_room = 1;
    struct host_part {
        struct span span;
        int room, ranks;
    } *parts = allocate_zeroed((size_t)part_count, sizeof *parts);
    for (int i = 0; i < part_count; i++) {
        parts[i].span = span_of(topology, level, i, 1);
        parts[i].room = count_in(topology, parts[i].span, unit_of(binding)) / (binding->width ? binding->width : 1);
        most_room = (int)max64(most_room, parts[i].room);
    }
    for (int64_t step = 0, rank = 0; rank < ranks; step++) {
        int part = (int)(step / (binding->per_object ? binding->per_object : 1) % part_count);
        int64_t round = step / part_count;
        if (binding->per_object || round % most_room < parts[part].room || round >= most_room * (int64_t)ranks)
            binder->shares[rank++] = (struct cpu_share){.part = part, .turn = parts[part].ranks++};
    }
    for (struct cpu_share *share = binder->shares; share < binder->shares + ranks; share++)
        *share = share_in(binder, parts[share->part].span, parts[share->part].ranks, share->turn);
    free(parts);
}

static int compare_shares(const void *left, const void *right)
{
    const struct cpu_share *a = left, *b = right;
    return a->turn != b->turn ? a->turn - b->turn : a->span.first - b->span.first;
}

/* Applies --rank-by: in the order of the cores, or round-robin over larger parts and in that order within each. */
static void renumber(struct binder *binder, int ranks)
{
    struct cpu_share *shares = binder->shares;
    for (int i = 0; i < ranks; i++)
        shares[i].turn = 0;
    qsort(shares, (size_t)ranks, sizeof *shares, compare_shares);
    for (int i = 0; i < ranks && binder->binding.rank_by < LEVEL_CORE; i++) {
        shares[i].part = binder->topology.cpus[shares[i].span.first].in[binder->binding.rank_by];
        shares[i].turn = i > 0 && shares[i].part == shares[i - 1].part ? shares[i - 1].turn + 1 : 0;
    }
    qsort(shares, (size_t)ranks, sizeof *shares, compare_shares);
}

struct binder *binder_open_within(const struct binding *binding, int ranks, const struct cpu_mask *allowed)
{
    struct binder *binder = allocate_zeroed(1, sizeof *binder);
    binder->binding = *binding;
    int cpus = cpus_count(allowed);
    bool binds = binding->bind_to != LEVEL_NONE && (is_explicit(binding) || (ranks > 1 && ranks <= cpus));
    if (!binds && !*binding->cpu_set)
        return binder;
    bool plain_pair = cpus == 2 && !is_explicit(binding) && !binding->report;
    binder->topology = plain_pair ? pair_of(allowed) : read_topology(binding, allowed);
    if (binds && binder->topology.cpu_count && binding->map_by != LEVEL_NONE) {
        binder->shares = allocate((size_t)ranks, sizeof *binder->shares);
        share_out(binder, ranks);
        if (binding->rank_by)
            renumber(binder, ranks);
    }
    return binder;
}

struct binder *binder_open(const struct binding *binding, int ranks)
{
    struct cpu_mask allowed = cpus_allowed();
    return binder_open_within(binding, ranks, &allowed);
}

void binder_close(struct binder *binder)
{
    free(binder->topology.cpus);
    free(binder->shares);
    free(binder);
}

bool binder_choose(const struct binder *binder, int local_rank, const char *cpus, struct cpu_mask *share)
{
    if (*cpus && binder->binding.bind_to != LEVEL_NONE) {
        *share = listed_cpus(&binder->binding, &binder->topology, cpus);
        return true;
    }
    bool bound = binder->shares && binder->shares[local_rank].bound;
    struct span span = bound ? binder->shares[local_rank].span : (struct span){0, binder->topology.cpu_count};
    *share = (struct cpu_mask){0};
    for (int i = span.first; i < span.end; i++)
        cpus_add(share, binder->topology.cpus[i].number);
    return bound || *binder->binding.cpu_set;
}

static void append_numbers(char **text, const char *noun, const struct cpu_mask *numbers)
{
    append_text(text, "%s%s", noun, cpus_count(numbers) > 1 ? "s" : "");
    char separator = ' ';
    for (int number = 0, first = 0; number < (int)sizeof *numbers * CHAR_BIT; number++) {
        if (!cpus_have(numbers, number)) {
            first = number + 1;
        } else if (!cpus_have(numbers, number + 1)) {
            append_text(text, "%c%d", separator, first);
            if (number > first)
                append_text(text, "-%d", number);
            separator = ',';
        }
    }
}

char *binder_describe(const struct binder *binder, const struct cpu_mask *share)
{
    if (!share)
        return duplicate_text("not bound");
    struct cpu_mask packages = {0}, cores = {0};
    for (int i = 0; i < binder->topology.cpu_count; i++) {
        const struct cpu *cpu = &binder->topology.cpus[i];
        if (cpus_have(share, cpu->number)) {
            cpus_add(&packages, cpu->in[LEVEL_PACKAGE]);
            cpus_add(&cores, cpu->in[LEVEL_CORE]);
        }
    }
    char *description = NULL;
    append_numbers(&description, "bound to package", &packages);
    append_numbers(&description, ", core", &cores);
    append_numbers(&description, ", CPU", share);
    return description;
}
