/* Orders of a host's CPUs other than the topology's, and the CPUs near its devices. */
#include "launcher/plan/cpu_order.h"

#include "base/lines.h"
#include "base/memory.h"
#include "launcher/plan/core_list.h"

#include <glob.h>

static char *take_cpus(char *line, void *mask)
{
    cpu_list_parse(line, mask);
    return NULL;
}

struct span *topology_near_devices(const struct cpu_topology *topology, const char *devices, int *count)
{
    glob_t files = {0};
    glob(devices, GLOB_BRACE, NULL, &files);
    *count = (int)files.gl_pathc;
    struct span *spans = allocate_zeroed(files.gl_pathc, sizeof *spans);
    for (struct span *span = spans; span < spans + *count; span++) {
        struct cpu_mask near = {0};
        free(lines_read(files.gl_pathv[span - spans], take_cpus, &near));
        for (int i = 0; i < topology->cpu_count; i++)
            if (cpus_have(&near, topology->cpus[i].number))
                *span = (struct span){span->end ? span->first : i, i + 1};
        if (!span->end) /* the job has none of its CPUs */
            span->end = topology->cpu_count;
    }
    globfree(&files);
    return spans;
}

struct keyed_cpu {
    int key, index;
};

static int compare_keys(const void *left, const void *right)
{
    const struct keyed_cpu *a = left, *b = right;
    return a->key != b->key ? a->key - b->key : a->index - b->index;
}

struct cpu_topology topology_sort(const struct cpu_topology *topology, enum cpu_order order, enum topology_level unit,
                                  const char *devices)
{
    const struct cpu *cpus = topology->cpus;
    int count = topology->cpu_count, device_count = 0, first[LEVEL_COUNT] = {0};
    struct span *near =
        order == ORDER_NEAR_DEVICE && devices ? topology_near_devices(topology, devices, &device_count) : NULL;
    struct keyed_cpu *keys = allocate((size_t)count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        for (int level = LEVEL_HOST; i > 0 && level < LEVEL_COUNT; level++)
            first[level] = cpus[i].in[level] == cpus[i - 1].in[level] ? first[level] : i;
        keys[i] = (struct keyed_cpu){device_count && (i < near->first || i >= near->end), i};
        if (order == ORDER_KERNEL || order == ORDER_KERNEL_CORES)
            keys[i].key = cpus[first[order == ORDER_KERNEL ? unit : min64(unit, LEVEL_CORE)]].number;
        else if (order == ORDER_SCATTER) /* which thread of its core, and then which core of its package */
            keys[i].key =
                (i - first[LEVEL_CORE]) * count + cpus[i].in[LEVEL_CORE] - cpus[first[LEVEL_PACKAGE]].in[LEVEL_CORE];
    }
    qsort(keys, (size_t)count, sizeof *keys, compare_keys);
    struct cpu *sorted = allocate_zeroed((size_t)count, sizeof *sorted);
    for (int i = 0; i < count; i++) {
        sorted[i].number = cpus[keys[i].index].number;
        for (int level = LEVEL_HOST; i > 0 && level < LEVEL_COUNT; level++)
            sorted[i].in[level] =
                sorted[i - 1].in[level] + (cpus[keys[i].index].in[level] != cpus[keys[i - 1].index].in[level]);
    }
    free(keys);
    free(near);
    return (struct cpu_topology){sorted, count};
}
