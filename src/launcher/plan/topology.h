/* How this host's CPUs form cores, caches and packages. */
#pragma once

#include "base/cpus.h"

#include <limits.h>

/* The parts of a host, from large to small, after two values that name none. */
enum topology_level {
    LEVEL_UNSET,
    LEVEL_NONE,
    LEVEL_HOST,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_THREAD,
    LEVEL_COUNT
};

enum { CPU_NUMBERS = sizeof(struct cpu_mask) * CHAR_BIT };

/* Places in the topology's order, or numbers, up to but not including `end`. */
struct span {
    int first, end;
};

struct cpu_topology {
    struct cpu {
        int number;          /* the kernel's */
        int in[LEVEL_COUNT]; /* which part of each level holds it; they count up from 0 */
    } * cpus;                /* neighbours are next to each other; the caller frees it */
    int cpu_count;
};

/* The part of the machine that is in `allowed`. It is empty if hwloc is not installed. Reading the caches takes
 * time; a level that is not read, or that the machine lacks, is the same as the one above it. */
struct cpu_topology topology_read(const struct cpu_mask *allowed, bool with_caches);
int topology_count(const struct cpu_topology *topology, enum topology_level level);
