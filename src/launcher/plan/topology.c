/* How this host's CPUs form cores, caches and packages. */
#include "launcher/plan/topology.h"

#include "base/memory.h"

#ifdef WITHOUT_HWLOC
struct cpu_topology topology_read(const struct cpu_mask *allowed UNUSED, bool with_caches UNUSED)
{
    return (struct cpu_topology){0};
}
#else
#include "base/load_hwloc.h"

static void *hwloc;

static const hwloc_obj_type_t types[LEVEL_COUNT] = {
    [LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE, [LEVEL_NUMA] = HWLOC_OBJ_NUMANODE, [LEVEL_L3] = HWLOC_OBJ_L3CACHE,
    [LEVEL_L2] = HWLOC_OBJ_L2CACHE,      [LEVEL_L1] = HWLOC_OBJ_L1CACHE,    [LEVEL_CORE] = HWLOC_OBJ_CORE,
    [LEVEL_THREAD] = HWLOC_OBJ_PU};

/* Asks only for what orders the cores. With its plugins and every object, hwloc takes 3.5 ms in place of 0.6. */
static hwloc_topology_t discover(bool with_caches)
{
    hwloc_topology_t machine;
    bool users_plugins = getenv("HWLOC_PLUGINS_PATH");
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    int failed = HWLOC(topology_init)(&machine);
    if (!users_plugins)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (failed)
        return NULL;
    HWLOC(topology_set_all_types_filter)(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    HWLOC(topology_set_type_filter)(machine, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    HWLOC(topology_set_type_filter)(machine, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    HWLOC(topology_set_type_filter)(machine, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    for (int level = LEVEL_L3; with_caches && level <= LEVEL_L1; level++)
        HWLOC(topology_set_type_filter)(machine, types[level], HWLOC_TYPE_FILTER_KEEP_ALL);
    HWLOC(topology_set_flags)
    (machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (HWLOC(topology_load)(machine) == 0)
        return machine;
    HWLOC(topology_destroy)(machine);
    return NULL;
}

/* In hwloc a NUMA node is not an ancestor of a CPU, but a memory child of one. */
static hwloc_obj_t holder_of(hwloc_obj_t cpu, enum topology_level level)
{
    if (level <= LEVEL_HOST)
        return NULL; /* which is the same for all */
    for (hwloc_obj_t part = cpu; part; part = part->parent)
        if (level == LEVEL_NUMA ? part->memory_arity > 0 : part->type == types[level])
            return part;
    return level == LEVEL_CORE ? cpu : holder_of(cpu, level - 1);
}

struct cpu_topology topology_read(const struct cpu_mask *allowed, bool with_caches)
{
    struct cpu_topology topology = {.cpus = allocate_zeroed((size_t)cpus_count(allowed), sizeof(struct cpu))};
    hwloc = load_hwloc();
    hwloc_topology_t machine = hwloc ? discover(with_caches) : NULL;
    if (!machine)
        return topology;

    hwloc_obj_t last = NULL;
    int depth = HWLOC(get_type_depth)(machine, HWLOC_OBJ_PU);
    for (hwloc_obj_t thread = HWLOC(get_obj_by_depth)(machine, depth, 0); thread; thread = thread->next_cousin) {
        if (!cpus_have(allowed, (int)thread->os_index))
            continue;
        struct cpu *cpu = &topology.cpus[topology.cpu_count++];
        cpu->number = (int)thread->os_index;
        for (int level = LEVEL_HOST; last && level < LEVEL_COUNT; level++)
            cpu->in[level] = cpu[-1].in[level] + (holder_of(thread, level) != holder_of(last, level));
        last = thread;
    }
    HWLOC(topology_destroy)(machine);
    return topology;
}
#endif

int topology_count(const struct cpu_topology *topology, enum topology_level level)
{
    return topology->cpu_count ? topology->cpus[topology->cpu_count - 1].in[level] + 1 : 0;
}
