/* From the options to the plan. Programs in a row that have the same hosts are placed as one. */
#include "launcher/plan/planner.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "job/launch_keys.h"
#include "launcher/plan/allocation.h"
#include "launcher/plan/mca_compatibility.h"
#include "launcher/plan/rank_file.h"
#include "launcher/plan/regroup.h"
#include "launcher/plan/spawn_context.h"

#include <stdio.h>
#include <string.h>

static struct plan plan;
static struct hosts granted; /* by a scheduler */
static struct hosts pool;    /* of the latest host file, or before that the granted ones without their counts */
static struct hosts named;   /* every host that some program may use, with its ranks so far */
static struct hosts chosen;  /* those that have ranks, in the plan's order */
static struct hosts taken;   /* by the other children of a parent without mpiexec, with their ranks as `used` */
static bool counts_parent;   /* such a parent has a slot of this host */
static struct rank_file rank_file;
static struct policy *policies; /* of each program */
static int64_t slots_named;
static struct words inherited_lists;

static void die_if(const char *problem)
{
    if (problem)
        die("%s", problem);
}

static char **joined(const struct words *first, const struct words *second)
{
    struct words both = {.items = allocate_zeroed(1, sizeof(char *))};
    for (int i = 0; i < first->count + second->count; i++)
        words_add(&both, i < first->count ? first->items[i] : second->items[i - first->count]);
    return both.items;
}

static void describe_program(const struct program_options *own, const struct program_options *all,
                             struct plan_program *program)
{
    const char *directory = own->directory ? own->directory : all->directory;
    *program = (struct plan_program){own->command,
                                     directory ? directory : "",
                                     own->ranks,
                                     .assignments = joined(&all->assignments, &own->assignments),
                                     .wrappers = joined(&all->wrappers, &own->wrappers),
                                     .soft = own->soft};

    const char *inherited = own->inherited || own->inherits_all ? own->inherited : all->inherited;
    if (!inherited)
        return;
    struct words names = {.items = allocate_zeroed(1, sizeof(char *))};
    char *rest = duplicate_text(inherited);
    words_add(&inherited_lists, rest);
    for (char *name; (name = lines_next_word(&rest, ", "));)
        words_add(&names, name);
    program->inherited = names.items;
}

/* Options of placement hold until others follow. Those at the very end also hold for programs that have had none. */
static void choose_policies(const struct options *options)
{
    policies = allocate((size_t)plan.program_count, sizeof *policies);
    for (int i = 0; i < plan.program_count; i++) {
        const struct policy *own = &options->programs[i].policy;
        bool is_last = own->edition == options->programs[plan.program_count - 1].policy.edition;
        policies[i] = own->edition && !is_last ? *own : options->policy;
        struct binding *binding = &policies[i].binding;
        bool is_unbound = !settings.bind && !binding->bind_to;
        const char *threads = getenv("OMP_NUM_THREADS"), *value;
        for (char **assignment = plan.programs[i].assignments; *assignment; assignment++)
            threads = (value = text_after(*assignment, "OMP_NUM_THREADS=")) ? value : threads;
        die_if(policy_complete(&policies[i], !plan.parent_port, threads));
        binding->report |= options->policy.binding.report;
        binding->gives_gpus = options->policy.binding.gives_gpus;
        /* By default, children would get the cores that their parents were given. */
        if (is_unbound || (plan.parent_port && !binding_is_explicit(binding)))
            binding->bind_to = LEVEL_NONE;
    }
    plan.binding = policies[0].binding;
}

static void add_rank(const struct options *options, const struct host *host, int program, const char *cpus)
{
    struct host *own = hosts_intern(&chosen, options->all_here ? &(struct host){.name = "localhost"} : host);
    struct plan_run *last = plan.runs ? &plan.runs[plan.run_count - 1] : NULL;
    if (last && last->host == own->index && last->program == program && strcmp(last->cpus, cpus) == 0) {
        last->count++;
    } else {
        if (!plan.runs || (plan.run_count & (plan.run_count - 1)) == 0)
            plan.runs = reallocate(plan.runs, 2 * (size_t)plan.run_count + 1, sizeof *plan.runs);
        plan.runs[plan.run_count++] = (struct plan_run){plan.size, 1, own->index, program, cpus};
    }
    plan.size++;
}

/* Gives each of the programs its count, and returns the sum. Only a job's sole program fills the hosts, and a spawned
 * one may have no ranks. */
static int count_ranks(int first, int end, int64_t slots)
{
    int64_t sum = 0;
    for (struct plan_program *program = plan.programs + first; program < plan.programs + end; program++) {
        int64_t count = program->rank_count || plan.parent_port ? program->rank_count
                        : plan.program_count > 1                ? 1
                                                                : slots;
        if (program->soft)
            die_if(launch_keys_choose_count(program->soft, (int)min64(count, RANKS_MAX), &count));
        if (count < 0)
            die("-soft %s allows no count of ranks up to that of -n, or to the hosts' slots", program->soft);
        sum += count;
        if (plan.size + sum > RANKS_MAX)
            die("a job can have at most %d ranks; ask for fewer with -n", RANKS_MAX);
        program->rank_count = (int)count;
    }
    if (sum == 0 && !plan.parent_port)
        die(plan.programs[first].soft ? "-soft leaves no rank to start" : "the hosts have no slots");
    return (int)sum;
}

/* Where a job's earlier programs have put ranks, later ones find those slots taken. */
static void learn_use(const struct mapping *mapping, struct hosts *hosts)
{
    struct hosts fresh = {0};
    for (int i = 0; i < hosts->count; i++) {
        int known = named.count;
        struct host *host = hosts_intern(&named, hosts->items[i]);
        if (named.count > known) {
            const struct host *shared = hosts_find(&taken, host->name);
            host->used += (shared ? shared->used : 0) + (counts_parent && host->here);
            hosts_intern(&fresh, host);
        }
        hosts->items[i]->used = host->used;
    }
    struct cpu_mask allowed = cpus_allowed();
    slots_named += mapping_slots(mapping, &fresh, cpus_count(&allowed));
    hosts_clear(&fresh);
}

static void record_use(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++) {
        struct host *host = hosts->items[i], *in_pool = hosts_find(&pool, host->name);
        hosts_find(&named, host->name)->used = host->used;
        if (in_pool)
            in_pool->used = host->used;
    }
}

static void read_allocation(void)
{
    if (mca_requests.wants_ssh && allocation_chooses_command())
        mca_set("remote_command", "ssh");
    die_if(allocation_read(&granted));
    if (granted.count)
        hosts_confine(&granted, allocation_chooses_command());
    for (int i = 0; i < granted.count; i++)
        hosts_intern(&pool, &(struct host){.name = granted.items[i]->name, .slots = 1, .max_slots = RANKS_MAX});
}

/* Granted hosts that were given no counts get the scheduler's. Returns whether they did. */
static bool take_granted_slots(struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (hosts->items[i]->counted || !hosts_find(&granted, hosts->items[i]->name))
            return false;
    for (int i = 0; i < hosts->count; i++) {
        hosts->items[i]->slots = hosts_find(&granted, hosts->items[i]->name)->slots;
        hosts->items[i]->counted = true;
    }
    return true;
}

static void place_programs(const struct options *options, int first, int end, struct hosts *hosts, bool are_named)
{
    struct mapping mapping = policies[first].mapping;
    const struct binding *binding = &policies[first].binding;
    mapping.counts_anew = !first || policies[first].edition != policies[first - 1].edition;
    if (take_granted_slots(hosts) && are_named && !mapping.by_host && !mapping.per_host && !mapping.is_sequential &&
        !binding->per_object) {
        mapping.by_host = true; /* they share the ranks evenly, as they do outside an allocation */
        mapping.numbering = mapping.numbering ? mapping.numbering : NUMBER_IN_BLOCKS;
    }
    if (mapping.span_level)
        mapping.turn = binding_count_here(binding, mapping.span_level);
    if (binding->per_object)
        mapping.per_host =
            (int)min64((int64_t)binding->per_object * binding_count_here(binding, binding->map_by), RANKS_MAX);
    bool fills = plan.program_count == 1 && !plan.programs->rank_count;
    if (mapping.not_here && hosts->count == 1 && hosts->items[0]->here)
        die("no rank is to run on this host, and there is no other; name hosts with -host or -hostfile");
    int ranks = count_ranks(first, end, mapping_slots(&mapping, hosts, fills ? binding_ranks_here(binding) : 1));

    int *host_of = allocate((size_t)ranks, sizeof *host_of), *next = host_of;
    learn_use(&mapping, hosts);
    die_if(mapping_place(&mapping, hosts, ranks, host_of));
    for (int program = first; program < end; program++)
        for (int i = 0; i < plan.programs[program].rank_count; i++) {
            struct host *host = hosts->items[*next++];
            add_rank(options, host, program, "");
            host->used++;
        }
    record_use(hosts);
    free(host_of);
}

static bool differ(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) != 0 : a != b;
}

static void read_pool(const char *path)
{
    struct hosts hosts = {0};
    die_if(hosts_read_file(&hosts, path, &pool));
    for (int i = 0; policies->mapping.default_slots && i < hosts.count; i++)
        if (!hosts.items[i]->counted) {
            hosts.items[i]->slots = policies->mapping.default_slots;
            hosts.items[i]->counted = true;
        }
    hosts_clear(&pool);
    pool = hosts;
}

static void extend_pool(const struct options *options)
{
    if (options->added_file)
        die_if(hosts_read_file(&pool, options->added_file, &named));
    if (options->added_list)
        die_if(hosts_parse_list(&pool, options->added_list, &named));
}

struct source {
    const char *file, *list;
};

/* A program that names no hosts uses the latest host file, or else the latest list; in a spawned job, the pool. */
static struct source source_of(const struct program_options *program, struct source before)
{
    const char *file = program->host_file ? program->host_file : before.file;
    return (struct source){file, program->host_list || file || plan.parent_port ? program->host_list : before.list};
}

static struct source inherit_pool(const struct options *options)
{
    const struct hosts *hosts = &options->parents_hosts;
    for (int i = 0; i < hosts->count; i++)
        if (!hosts_intern(&named, hosts->items[i])->excluded)
            hosts_intern(&pool, hosts->items[i]);
    counts_parent =
        !hosts->count && (granted.count || (!options->programs->host_list && !options->programs->host_file));
    if (options->taken_slots)
        die_if(hosts_parse_list(&taken, options->taken_slots, &named));
    for (int i = 0; i < taken.count; i++)
        taken.items[i]->used = taken.items[i]->slots;
    if (!pool.count)
        die_if(hosts_parse_list(&pool, "localhost", &named));
    return (struct source){hosts->count ? NULL : mca_requests.host_file, NULL};
}

static void place_by_slots(const struct options *options)
{
    bool returns = options->uses_former_hosts && !granted.count;
    if (returns)
        regroup_list_hosts(options->former, &pool);
    bool has_pool = pool.count || options->added_file || options->added_list;
    struct source source =
        plan.parent_port ? inherit_pool(options)
                         : (struct source){returns ? NULL : mca_requests.host_file, has_pool ? NULL : "localhost"};
    const char *pool_file = NULL;
    for (int first = 0, end; first < plan.program_count; first = end) {
        source = source_of(&options->programs[first], source);
        for (end = first + 1; end < plan.program_count; end++) {
            struct source next = source_of(&options->programs[end], source);
            if (differ(next.file, source.file) || differ(next.list, source.list) ||
                policies[end].edition != policies[first].edition)
                break;
        }
        bool has_new_file = source.file && differ(source.file, pool_file);
        if (has_new_file)
            read_pool(pool_file = source.file);
        if (has_new_file || !first)
            extend_pool(options);
        struct hosts listed = {0};
        if (source.list)
            die_if(hosts_parse_list(&listed, source.list, &pool));
        struct hosts sequence = {0};
        if (policies[first].file)
            die_if(hosts_read_file(&sequence, policies[first].file, source.file || !source.list ? &pool : &listed));
        place_programs(options, first, end,
                       sequence.count ? &sequence
                       : source.list  ? &listed
                                      : &pool,
                       source.list || source.file);
        hosts_clear(&sequence);
        hosts_clear(&listed);
    }
}

static void place_by_file(const struct options *options)
{
    struct source source = source_of(options->programs, (struct source){.file = mca_requests.host_file});
    if (source.file) {
        read_pool(source.file);
    } else if (source.list) {
        struct hosts listed = {0};
        die_if(hosts_parse_list(&listed, source.list, &pool));
        hosts_clear(&pool);
        pool = listed;
    }
    extend_pool(options);
    if (!pool.count)
        die_if(hosts_parse_list(&pool, "localhost", &named));
    die_if(rank_file_read(&rank_file, policies->rank_file, &pool));
    int ranks = count_ranks(0, plan.program_count, rank_file.count);
    if (ranks > rank_file.count)
        die("the job has %d ranks, but the rank file %s places only %d", ranks, policies->rank_file, rank_file.count);
    for (int program = 0; program < plan.program_count; program++)
        for (int i = 0; i < plan.programs[program].rank_count; i++) {
            struct rank_place place = rank_file.places[plan.size];
            hosts_intern(&named, place.host)->used++;
            add_rank(options, place.host, program, place.cpus);
        }
    plan.binding.map_by = LEVEL_NONE;
    slots_named = rank_file.count;
}

/* Returns whether each rank of a restarted job is on its former host, and is to be bound as it was. */
static bool place_again(const struct options *options)
{
    int size = plan.size, *host_of = allocate((size_t)size, sizeof *host_of);
    const struct plan_run *runs = plan.runs, *end = runs + plan.run_count;
    for (const struct plan_run *run = runs; run < end; run++)
        for (int i = 0; i < run->count; i++)
            host_of[run->first_rank + i] = hosts_intern(&named, chosen.items[run->host])->index;
    const struct mapping *mapping = &policies->mapping;
    bool has_chosen = policies->rank_file || mapping->by_host || mapping->by_line || mapping->is_sequential ||
                      mapping->numbering || policies->edition != policies[plan.program_count - 1].edition;
    for (int i = 1; i < plan.program_count; i++)
        has_chosen |= options->programs[i].host_file || options->programs[i].host_list;
    die_if(regroup(options->former, &named, mapping, has_chosen, host_of));
    bool stays = options->former->keeps_binding && regroup_moves_none(options->former, &named, host_of);
    hosts_clear(&chosen);
    plan.runs = NULL;
    plan.size = plan.run_count = 0;
    for (int i = 0; i < named.count; i++)
        named.items[i]->used = 0;
    for (const struct plan_run *run = runs; run < end; run++)
        for (int rank = run->first_rank; rank < run->first_rank + run->count; rank++) {
            named.items[host_of[rank]]->used++;
            add_rank(options, named.items[host_of[rank]], run->program,
                     stays ? options->former->cpus[rank] : run->cpus);
        }
    free((void *)runs);
    free(host_of);
    return stays;
}

static void describe_hosts(bool all_here)
{
    plan.host_count = chosen.count;
    plan.hosts = allocate((size_t)chosen.count, sizeof *plan.hosts);
    for (int i = 0; i < chosen.count; i++) {
        const struct host *host = chosen.items[i];
        bool local = host->here && !host->user && !host->port &&
                     (all_here || !hosts_find(&granted, host->name) || !allocation_starts_own_host(chosen.count));
        plan.hosts[i] = (struct plan_host){host->name, host->user, host->port, local, .rank_count = 0};
    }
    for (int i = 0; i < plan.run_count; i++)
        plan.hosts[plan.runs[i].host].rank_count += plan.runs[i].count;
}

static bool is_same_binding(const struct binding *left, const struct binding *right)
{
    struct blob a = serialize(pass_binding, left), b = serialize(pass_binding, right);
    bool is_same = a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
    free(a.bytes);
    free(b.bytes);
    return is_same;
}

/* A host has bindings of its own if its line says so, if its programs differ in theirs, or if it has other jobs. */
static void describe_bindings(const struct hosts *parents_hosts)
{
    bool programs_differ = false;
    for (int i = 1; i < plan.program_count; i++)
        programs_differ |= !is_same_binding(&policies[i].binding, &plan.binding);
    int *last_program = allocate((size_t)plan.host_count, sizeof *last_program);
    for (const struct plan_run *run = plan.runs; run < plan.runs + plan.run_count; run++) {
        struct plan_host *host = &plan.hosts[run->host];
        const char *own = chosen.items[run->host]->binding;
        const struct host *shared = binding_is_explicit(&plan.binding) ? hosts_find(parents_hosts, host->name) : NULL;
        if (!own && !programs_differ && !shared)
            continue;
        if (host->bindings &&
            (own || last_program[run->host] == run->program ||
             is_same_binding(&policies[last_program[run->host]].binding, &policies[run->program].binding))) {
            host->bindings[host->binding_count - 1].ranks += run->count;
            continue;
        }
        struct policy policy = policies[last_program[run->host] = run->program];
        if (own) {
            policy = (struct policy){.binding = {.cpu_set = "", .report = plan.binding.report}};
            die_if(policy_set(&policy, "binding", "binding= in the host file", own));
            die_if(policy_complete(&policy, false, getenv("OMP_NUM_THREADS")));
        }
        policy.binding.ranks = run->count;
        policy.binding.ranks_before = shared && !host->bindings ? shared->used : 0;
        if (shared && !policy.binding.overload)
            policy.binding.overload = OVERLOAD_ALLOWED;
        host->bindings = reallocate(host->bindings, (size_t)host->binding_count + 1, sizeof *host->bindings);
        host->bindings[host->binding_count++] = policy.binding;
    }
    free(last_program);
}

const struct plan *planner_make(const struct options *options)
{
    plan = (struct plan){.program_count = options->program_count,
                         .programs = allocate((size_t)options->program_count, sizeof *plan.programs),
                         .output = options->output,
                         .supervision = options->supervision,
                         .verbosity = options->verbosity,
                         .timeout = options->timeout,
                         .parent_port = options->parent_port,
                         .prefix = options->prefix};
    for (int i = 0; i < plan.program_count; i++)
        describe_program(&options->programs[i], &options->all, &plan.programs[i]);
    if (!options->parents_hosts.count)
        read_allocation();
    choose_policies(options);
    if (!options->dry_run && !options->all_here && !granted.count && !options->parents_hosts.count &&
        text_after(allocation_remote_command(), "ssh"))
        own_names_allow_resolver(); /* which ssh would ask too */
    if (policies->rank_file)
        place_by_file(options);
    else
        place_by_slots(options);
    if (!plan.size)
        die("the request for a spawn has no ranks");
    bool stays = options->former && !options->all_here && place_again(options);
    describe_hosts(options->all_here);
    for (int i = 0; stays && i < plan.host_count; i++) {
        plan.hosts[i].bindings = options->former->hosts[i].bindings;
        plan.hosts[i].binding_count = options->former->hosts[i].binding_count;
    }
    if (!policies->rank_file && !stays)
        describe_bindings(taken.count ? &taken : &options->parents_hosts);
    plan.spawn_context = spawn_context_encode(options, policies, &named);

    if (options->preloads && (plan.host_count > 1 || !plan.hosts->local))
        die("mpiexec copies no files to other hosts; use a shared folder, or copy them first with scp or sbcast, and "
            "leave out --preload-binary and --preload-files");
    if (plan.output.input_rank >= plan.size)
        die("--stdin names rank %d, but the job's last rank is %d", plan.output.input_rank, plan.size - 1);
    if (options->universe_size && options->universe_size < plan.size)
        die("-usize %d is less than the job's %d ranks", options->universe_size, plan.size);
    plan.universe_size =
        (int)max64(plan.size, options->universe_size ? options->universe_size : min64(slots_named, RANKS_MAX));
    return &plan;
}

void planner_print_hosts(void)
{
    for (int i = 0; i < named.count; i++)
        if (named.items[i]->counted)
            printf("host %s: slots=%d\n", named.items[i]->name, named.items[i]->slots);
        else
            printf("host %s: no count of slots\n", named.items[i]->name);
}

void planner_print(const struct plan *printed)
{
    for (const struct plan_run *run = printed->runs; run < printed->runs + printed->run_count; run++) {
        const struct plan_host *host = &printed->hosts[run->host];
        if (run->count == 1)
            printf("rank %d", run->first_rank);
        else
            printf("ranks %d-%d", run->first_rank, run->first_rank + run->count - 1);
        printf(" on %s%s%s", host->user ? host->user : "", host->user ? "@" : "", host->name);
        if (host->port)
            printf(" port %d", host->port);
        printf("%s%s:", *run->cpus ? " cores " : "", run->cpus);
        for (char **word = printed->programs[run->program].command; *word; word++)
            printf(" %s", *word);
        putchar('\n');
    }
}
