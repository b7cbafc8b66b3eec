/* Orders of a host's CPUs other than the topology's, and the CPUs near its devices. */
#pragma once

#include "launcher/plan/topology.h"

enum cpu_order {
    ORDER_TOPOLOGY,
    ORDER_KERNEL,       /* by their numbers */
    ORDER_KERNEL_CORES, /* likewise, with the threads of a core together */
    ORDER_SCATTER,      /* neighbours share as little as they can */
    ORDER_NEAR_DEVICE   /* those near the first device come first */
};

/* The CPUs near each device. `devices` is a pattern for their files local_cpulist. The caller frees the result. */
struct span *topology_near_devices(const struct cpu_topology *topology, const char *devices, int *count);

/* A copy in another order. ORDER_KERNEL keeps the parts of `unit` whole; other parts may be cut into several. */
struct cpu_topology topology_sort(const struct cpu_topology *topology, enum cpu_order order, enum topology_level unit,
                                  const char *devices);
