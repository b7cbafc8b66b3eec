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

/* How many CPUs' time the cgroups grant, or infinity. `root` goes in front of /proc and /sys. */
double cpus_quota(const char *root);

/* Whether that many ranks would oversubscribe the CPUs or the quota, unless the setting `crowded` decides. */
bool cpus_are_oversubscribed(const struct cpu_mask *allowed, int ranks);
