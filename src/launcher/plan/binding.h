/* Which CPUs each of a host's ranks gets. The root chooses the policy, and each agent applies it to its host. */
#pragma once

#include "launcher/plan/topology.h"

/* Plain data, since it is sent to the agents. All zeros, with an empty `cpu_set`, is the default. */
struct binding {
    int map_by, rank_by, bind_to; /* each an enum topology_level; map_by is LEVEL_NONE with a rank file */
    int per_object;               /* of ppr:N:OBJECT; 0: round-robin */
    int width;                    /* how many cores a rank gets; 0: the default */
    int use_threads;              /* whether hardware threads count as cores */
    int report;                   /* whether the user wants binder_describe's line for each rank */
    const char *cpu_set;          /* the cores to stay within, as in "0-3,8"; empty: all */
};

struct binder;

/* For `ranks` ranks on this host, within the CPUs that this process may use. Dies if the host cannot do as asked. */
struct binder *binder_open(const struct binding *binding, int ranks);
struct binder *binder_open_within(const struct binding *binding, int ranks, const struct cpu_mask *allowed);
void binder_close(struct binder *binder);

/* False if the rank stays unbound. `cpus` is that of the rank's plan_run. Dies if the host lacks those. */
bool binder_choose(const struct binder *binder, int local_rank, const char *cpus, struct cpu_mask *share);

/* The end of the line "rank R on HOST: ...". `share` is NULL for an unbound rank. The caller frees the text. */
char *binder_describe(const struct binder *binder, const struct cpu_mask *share);

/* How many parts of `level` this host offers under `binding`. For LEVEL_CORE, that may be threads. */
int binding_count_here(const struct binding *binding, enum topology_level level);

#define CORE_LIST_FORM "cores, as in 0-3,8, or packages with their cores, as in 0:0-3;1:*"
bool core_list_is_valid(const char *list);
