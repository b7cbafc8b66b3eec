/* Maps ranks to parts of the host (packages, caches, cores), divides each part's CPUs, and then numbers the ranks. */
#include "launcher/plan/binding.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/words.h"
#include "job/map.h"
#include "launcher/plan/core_list.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct cpu_share {
    struct span span;
    bool bound;
    int part, turn; /* its part of the host, and its index among that part's shares */
};

struct binder {
    struct binding binding;
    struct cpu_topology topology, sorted; /* the latter in the binding's order, to which spans refer */
    struct cpu_share *shares;             /* by local rank; NULL: none is bound */
    struct words listed;
    struct binder *next; /* for the ranks after the first `binding.ranks` */
};

static enum topology_level core_level(const struct binding *binding)
{
    return binding->use_threads || binding->bind_to == LEVEL_THREAD ? LEVEL_THREAD : LEVEL_CORE;
}

static void cpus_remove(struct cpu_mask *mask, const struct cpu_mask *removed)
{
    for (int cpu = 0; cpu < CPU_NUMBERS; cpu++)
        if (cpus_have(removed, cpu))
            CPU_CLR_S(cpu, sizeof *mask, mask->sets);
}

static struct cpu_mask listed_cores(const struct binding *binding, const struct cpu_topology *topology,
                                    const char *list)
{
    struct cpu_mask mask = {0};
    if (!core_list_select(list, topology, core_level(binding), &mask))
        die("the cores %s are not all there: the job may use %d, in %d package(s), and both count from 0", list,
            topology_count(topology, core_level(binding)), topology_count(topology, LEVEL_PACKAGE));
    return mask;
}

/* The cores, or threads, that hold the CPUs with these numbers. */
static struct cpu_mask numbered_cpus(const struct binding *binding, const struct cpu_topology *topology,
                                     const char *list)
{
    struct cpu_mask numbers = {0}, cores = {0}, mask = {0};
    enum topology_level unit = core_level(binding);
    bool is_list = cpu_list_parse(list, &numbers);
    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++)
        if (cpus_have(&numbers, cpu->number))
            cpus_add(&cores, cpu->in[unit]);
    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++)
        if (cpus_have(&cores, cpu->in[unit]))
            cpus_add(&mask, cpu->number);
    if (!is_list || !cpus_count(&mask))
        die("a rank is to be bound to CPU %s, which the job may not use; `taskset -cp $$` lists those that it may",
            list);
    return mask;
}

static bool is_cache(int level)
{
    return level >= LEVEL_L3 && level <= LEVEL_L1;
}

bool binding_is_explicit(const struct binding *binding)
{
    return binding->map_by || binding->bind_to > LEVEL_NONE || binding->width || binding->order || binding->spacing ||
           binding->listed || binding->excluded || binding->devices || *binding->cpu_set;
}

static struct cpu_topology read_topology(const struct binding *binding, const struct cpu_mask *allowed)
{
    bool with_caches = is_cache(binding->map_by) || is_cache(binding->rank_by) || is_cache(binding->bind_to);
    struct cpu_topology topology = topology_read(allowed, with_caches);
    if (!topology.cpu_count && binding_is_explicit(binding) && !binding->is_optional)
        die("mapping and binding need hwloc (libhwloc.so.15) and a Tutti that was built with it; install those, or "
            "leave the options out");
    if (!topology.cpu_count || (!*binding->cpu_set && !binding->excluded))
        return topology;
    struct cpu_mask within = *binding->cpu_set ? listed_cores(binding, &topology, binding->cpu_set) : *allowed;
    struct cpu_mask excluded = {0};
    if (binding->excluded)
        cpu_list_parse(binding->excluded, &excluded);
    cpus_remove(&within, &excluded);
    if (!cpus_count(&within))
        die("without the CPUs %s, the job has none left", binding->excluded);
    free(topology.cpus);
    return topology_read(&within, with_caches);
}

int binding_count_here(const struct binding *binding, enum topology_level level)
{
    struct cpu_mask allowed = cpus_allowed();
    struct cpu_topology topology = read_topology(binding, &allowed);
    int count = topology_count(&topology, level == LEVEL_CORE ? core_level(binding) : level);
    free(topology.cpus);
    return count ? count : cpus_count(&allowed);
}

int binding_ranks_here(const struct binding *binding)
{
    int entries = 0;
    for (const char *blank = binding->listed; blank && (blank = strchr(blank, ' ')); blank++)
        entries++;
    if (entries)
        return entries;
    int parts = binding_count_here(binding, binding->width_level ? binding->width_level : LEVEL_CORE);
    return (int)max64(parts / max64(binding->width, 1), 1);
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
    int level = binding->width ? binding->width_level : binding->bind_to;
    return level > LEVEL_NONE ? (enum topology_level)level : core_level(binding);
}

static struct cpu_share share_in(const struct binder *binder, struct span part, int ranks, int turn)
{
    const struct cpu_topology *topology = &binder->sorted;
    const struct binding *binding = &binder->binding;
    enum topology_level unit = unit_of(binding);
    int units = count_in(topology, part, unit), width = binding->width ? binding->width : 1;
    int cores = binding->width ? units : count_in(topology, part, core_level(binding));
    if ((int64_t)ranks * width > cores &&
        (binding->width ? binding->overload != OVERLOAD_ALLOWED : binding->overload == OVERLOAD_REFUSED))
        die("%d rank(s) with %d core(s) each do not fit the %d that they are mapped to; to let them share, add "
            "--bind-to core:overload-allowed",
            ranks, width, cores);
    int room = (int)max64(units / width, 1);
    int offset = (binding->spacing == SPACING_SPREAD && ranks < room ? turn * room / ranks : turn % room) * width;
    if (binding->devices && binding->order != ORDER_NEAR_DEVICE && !binding->bind_to)
        return (struct cpu_share){.span = part, .bound = true};
    if (!binding->width && !binding->bind_to) {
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
    bool is_too_small = binding->width && !binding->map_count && level >= min64(unit_of(binding), LEVEL_CORE);
    return !level || is_too_small ? LEVEL_HOST : level;
}

/* The CPUs near each device, or else those of each part that ranks are mapped to. The caller frees them. */
static struct span *list_spans(const struct binder *binder, int *count)
{
    const struct binding *binding = &binder->binding;
    if (binding->devices && binding->order != ORDER_NEAR_DEVICE) {
        struct span *near = topology_near_devices(&binder->sorted, binding->devices, count);
        if (binding->device_number && binding->device_number <= *count)
            near[0] = near[binding->device_number - 1];
        *count = binding->device_number ? *count >= binding->device_number : *count;
        if (*count)
            return near;
        if (!binding->is_optional)
            die("this host lacks the device to bind to, whose CPUs would be in %s; bind to numa instead",
                binding->devices);
        free(near);
    }
    enum topology_level level = mapped_level(binding);
    *count = topology_count(&binder->sorted, level);
    struct span *spans = allocate((size_t)*count, sizeof *spans);
    for (int i = 0; i < *count; i++)
        spans[i] = span_of(&binder->sorted, level, i, 1);
    return spans;
}

/* Assigns ranks to parts round-robin. A full part is skipped until all are full. */
static void share_out(struct binder *binder, int ranks)
{
    const struct binding *binding = &binder->binding;
    int span_count, group = (int)max64(binding->map_count, 1), most_room = 1;
    struct span *spans = list_spans(binder, &span_count);
    int part_count = (span_count + group - 1) / group;
    struct host_part {
        struct span span;
        int room, ranks;
        int first; /* of the parts with these CPUs, since devices may be near the same */
    } *parts = allocate_zeroed((size_t)part_count, sizeof *parts);
    for (int i = 0; i < span_count; i++) {
        struct span *span = &parts[i / group].span;
        *span = i % group ? (struct span){(int)min64(span->first, spans[i].first), (int)max64(span->end, spans[i].end)}
                          : spans[i];
    }
    for (struct host_part *part = parts; part < parts + part_count; part++) {
        while (parts[part->first].span.first != part->span.first || parts[part->first].span.end != part->span.end)
            part->first++;
        part->room = count_in(&binder->sorted, part->span, unit_of(binding)) / (binding->width ? binding->width : 1);
        most_room = (int)max64(most_room, part->room);
    }
    for (int64_t step = 0, rank = 0; rank < ranks; step++) {
        int part = parts[step / (binding->per_object ? binding->per_object : 1) % part_count].first;
        int64_t round = step / part_count;
        if (binding->per_object || round % most_room < parts[part].room || round >= most_room * (int64_t)ranks)
            binder->shares[rank++] = (struct cpu_share){.part = part, .turn = parts[part].ranks++};
    }
    for (struct cpu_share *share = binder->shares; share < binder->shares + ranks; share++)
        *share = share_in(binder, parts[share->part].span, parts[share->part].ranks, share->turn);
    free(parts);
    free(spans);
}

static int compare_shares(const void *left, const void *right)
{
    const struct cpu_share *a = left, *b = right;
    return a->turn != b->turn ? a->turn - b->turn : a->span.first - b->span.first;
}

/* Applies --rank-by: in the order of the cores, or round-robin over larger parts and in that order within each. */
static void renumber(const struct binder *binder, struct cpu_share *shares, int ranks)
{
    for (int i = 0; i < ranks; i++)
        shares[i].turn = 0;
    qsort(shares, (size_t)ranks, sizeof *shares, compare_shares);
    for (int i = 0; i < ranks && binder->binding.rank_by < LEVEL_CORE; i++) {
        shares[i].part = binder->sorted.cpus[shares[i].span.first].in[binder->binding.rank_by];
        shares[i].turn = i > 0 && shares[i].part == shares[i - 1].part ? shares[i - 1].turn + 1 : 0;
    }
    qsort(shares, (size_t)ranks, sizeof *shares, compare_shares);
}

/* Intel MPI's bunch and scatter give each package an equal number of ranks, if they fit that way. */
static void balance_packages(struct binding *binding, const struct cpu_topology *topology, int ranks)
{
    int packages = topology_count(topology, LEVEL_PACKAGE);
    int room = topology_count(topology, unit_of(binding)) / packages / (int)max64(binding->width, 1) * packages;
    if (binding->spacing < SPACING_BUNCH || binding->map_by || binding->order || ranks > room || ranks < packages)
        return;
    binding->map_by = LEVEL_PACKAGE;
    binding->rank_by = binding->spacing == SPACING_BUNCH ? LEVEL_CORE : LEVEL_UNSET;
}

/* A site's variable may list the CPUs of a whole host, of which a scheduler has given the job a part. */
static void drop_list_unless_allowed(struct binder *binder, int ranks, const struct cpu_mask *allowed)
{
    struct words *listed = &binder->listed;
    for (int i = 0; i < listed->count && i < ranks; i++) {
        struct cpu_mask cpus = {0};
        bool is_allowed = !cpu_list_parse(listed->items[i], &cpus); /* the rank is not to be bound */
        for (int cpu = 0; cpu < CPU_NUMBERS && !is_allowed; cpu++)
            is_allowed = cpus_have(&cpus, cpu) && cpus_have(allowed, cpu);
        if (is_allowed)
            continue;
        report("a variable binds a rank to CPU %s, which the job may not use; no rank on this host is bound",
               listed->items[i]);
        while (listed->count)
            free(listed->items[--listed->count]);
    }
}

static struct binder *open_one(const struct binding *binding, int ranks, const struct cpu_mask *allowed)
{
    struct binder *binder = allocate_zeroed(1, sizeof *binder);
    binder->binding = *binding;
    int cpus = cpus_count(allowed), all = binding->ranks_before + ranks;
    bool is_explicit = binding_is_explicit(binding);
    bool binds = binding->bind_to != LEVEL_NONE && (is_explicit || ((ranks > 1 || binding->ranks) && ranks <= cpus));
    if (!binds && !*binding->cpu_set && !binding->ranks)
        return binder;
    bool plain_pair = cpus == 2 && !is_explicit && !binding->report;
    binder->topology = plain_pair ? pair_of(allowed) : read_topology(binding, allowed);
    binder->sorted = topology_sort(&binder->topology, binding->order, unit_of(binding), binding->devices);
    if (!binds || !binder->topology.cpu_count || binding->map_by == LEVEL_NONE)
        return binder;
    if (binding->listed) {
        words_add_each(&binder->listed, binding->listed);
        if (binding->is_optional && binding->by_number)
            drop_list_unless_allowed(binder, all, allowed);
        return binder;
    }
    balance_packages(&binder->binding, &binder->sorted, all);
    binder->shares = allocate((size_t)all, sizeof *binder->shares);
    share_out(binder, all);
    memmove(binder->shares, binder->shares + binding->ranks_before, (size_t)ranks * sizeof *binder->shares);
    if (binder->binding.rank_by)
        renumber(binder, binder->shares, ranks);
    return binder;
}

/* Each binding gets the CPUs that those before it have left, unless it names its own. */
struct binder *binder_open_within(const struct binding *bindings, int count, int ranks, const struct cpu_mask *allowed)
{
    struct binder *first = NULL;
    struct cpu_mask left = *allowed, share;
    for (struct binder **last = &first; ranks > 0; last = &(*last)->next) {
        const struct binding *binding = bindings++;
        int own = --count > 0 ? (int)min64(binding->ranks, ranks) : ranks;
        bool names_cpus = binding->listed || *binding->cpu_set || binding->map_by == LEVEL_NONE;
        struct binding copy = *binding;
        if (own < ranks && !copy.bind_to && !copy.width && !copy.devices) /* an equal share would leave nothing */
            copy.bind_to = core_level(&copy);
        *last = open_one(&copy, own, names_cpus || !cpus_count(&left) ? allowed : &left);
        ranks -= own;
        for (int i = 0; i < own && (ranks > 0 || binding->listed); i++) /* which also checks a list early */
            if (binder_choose(*last, i, "", &share))
                cpus_remove(&left, &share);
    }
    return first;
}

struct binder *binder_open(const struct binding *binding, int count, int ranks)
{
    struct cpu_mask allowed = cpus_allowed(), nodes = {0};
    if (binding->memory_nodes && cpu_list_parse(binding->memory_nodes, &nodes) &&
        syscall(SYS_set_mempolicy, binding->interleaves ? MPOL_INTERLEAVE : MPOL_BIND, nodes.sets, CPU_NUMBERS) != 0)
        die("cannot take memory from the NUMA nodes %s: %s; `numactl -H` lists the nodes", binding->memory_nodes,
            reason_of(errno));
    return binder_open_within(binding, count, ranks, &allowed);
}

void binder_close(struct binder *binder)
{
    for (struct binder *next; binder; binder = next) {
        next = binder->next;
        for (int i = 0; i < binder->listed.count; i++)
            free(binder->listed.items[i]);
        free(binder->listed.items);
        free(binder->topology.cpus);
        free(binder->sorted.cpus);
        free(binder->shares);
        free(binder);
    }
}

bool binder_choose(const struct binder *binder, int local_rank, const char *cpus, struct cpu_mask *share)
{
    for (; binder->next && local_rank >= binder->binding.ranks; binder = binder->next)
        local_rank -= binder->binding.ranks;
    const struct binding *binding = &binder->binding;
    int entry = binding->ranks_before + local_rank, entries = binder->listed.count;
    if (!*cpus && entries && (entry < entries || binding->overload == OVERLOAD_ALLOWED))
        cpus = binder->listed.items[entry % entries];
    if (*cpus && *cpus != '-' && binding->bind_to != LEVEL_NONE && binder->topology.cpu_count) {
        *share = (binding->by_number ? numbered_cpus : listed_cores)(binding, &binder->topology, cpus);
        return true;
    }
    bool bound = binder->shares && binder->shares[local_rank].bound;
    struct span span = bound ? binder->shares[local_rank].span : (struct span){0, binder->sorted.cpu_count};
    *share = (struct cpu_mask){0};
    for (int i = span.first; i < span.end; i++)
        cpus_add(share, binder->sorted.cpus[i].number);
    return bound || ((*binding->cpu_set || binding->excluded) && span.end);
}

static void append_numbers(char **text, const char *noun, const struct cpu_mask *numbers)
{
    append_text(text, "%s%s", noun, cpus_count(numbers) > 1 ? "s" : "");
    char separator = ' ';
    for (int number = 0, first = 0; number < CPU_NUMBERS; number++) {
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

void pass_binding(struct serial *serial, void *object)
{
    struct binding *binding = object;
    int *levels[] = {&binding->map_by, &binding->rank_by, &binding->bind_to, &binding->width_level};
    int *numbers[] = {&binding->per_object,  &binding->map_count,    &binding->width,         &binding->order,
                      &binding->spacing,     &binding->overload,     &binding->use_threads,   &binding->by_number,
                      &binding->is_optional, &binding->report,       &binding->device_number, &binding->interleaves,
                      &binding->ranks,       &binding->ranks_before, &binding->gives_gpus};
    const char **texts[] = {&binding->listed, &binding->excluded, &binding->devices, &binding->memory_nodes};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        pass_int(serial, levels[i], 0, LEVEL_COUNT - 1);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int(serial, numbers[i], 0, RANKS_MAX);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        pass_optional_text(serial, texts[i]);
    pass_text(serial, &binding->cpu_set);
}
