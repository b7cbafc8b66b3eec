/* Lists of cores or CPUs, as users and the kernel write them. */
#pragma once

#include "launcher/plan/topology.h"

#define CORE_LIST_FORM "cores, as in 0-3,8, or packages with their cores, as in 0:0-3;1:*"
bool core_list_is_valid(const char *list);

/* Adds the CPUs of the listed parts of level `unit`. False if the topology lacks one. */
bool core_list_select(const char *list, const struct cpu_topology *topology, enum topology_level unit,
                      struct cpu_mask *mask);

/* Adds the numbers of a plain list, such as 0-3,8. False if it is none. */
bool cpu_list_parse(const char *list, struct cpu_mask *mask);
