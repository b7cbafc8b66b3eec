/* The CPUs that this process may use, and its cgroup's quota. */
#pragma once

#include "base/compiler.h"

#include <sched.h>

/* Holds the 8192 CPUs that a kernel can be built for. */
struct cpu_mask {
    cpu_set_t sets[8192 / CPU_SETSIZE];
};

struct cpu_mask cpus_allowed(void);
int cpus_count(const struct cpu_mask *mask);
void cpus_add(struct cpu_mask *mask, int cpu);
bool cpus_have(const struct cpu_mask *mask, int cpu);

/* Numbers for the NUMA node and the third-level cache of a CPU; 0 where the kernel tells of none. */
struct cpu_locality {
    int node, cache;
};

/* Of the CPU on which this thread runs now. `root` goes in front of /sys. */
struct cpu_locality cpus_locality(const char *root);

/* The least NUMA distance from these CPUs to the device that has that folder in /sys; 0 where the kernel tells of none.
 */
int cpus_distance(const char *root, const struct cpu_mask *mask, const char *device);

/* How many CPUs' time the cgroups grant, or infinity. `root` goes in front of /proc and /sys. */
double cpus_quota(const char *root);

/* Whether that many ranks would oversubscribe the CPUs or the quota, unless the setting `crowded` decides. */
bool cpus_are_oversubscribed(const struct cpu_mask *allowed, int ranks);
