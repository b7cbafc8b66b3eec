/* Which CPUs each of a host's ranks gets. The root chooses the policy, and each agent applies it to its host. */
#pragma once

#include "base/serial.h"
#include "launcher/plan/cpu_order.h"

enum { SPACING_COMPACT, SPACING_SPREAD, SPACING_BUNCH, SPACING_SCATTER };
enum { OVERLOAD_UNSET, OVERLOAD_ALLOWED, OVERLOAD_REFUSED };

/* Plain data, since it is sent to the agents. All zeros, with an empty `cpu_set`, is the default. */
struct binding {
    int map_by, rank_by, bind_to; /* each an enum topology_level; map_by is LEVEL_NONE with a rank file */
    int per_object;               /* of ppr:N:OBJECT; 0: round-robin */
    int map_count;                /* so many neighbouring parts or devices are mapped to as one */
    int width, width_level;       /* how many cores a rank gets, or parts of that level; 0: the default */
    int order;                    /* an enum cpu_order */
    int spacing, overload;
    int use_threads;          /* whether hardware threads count as cores */
    int by_number;            /* whether `listed` and a rank file have the kernel's numbers of CPUs, and not cores */
    int is_optional;          /* whether the job goes on without hwloc, the device or the listed CPUs */
    int report;               /* whether the user wants binder_describe's line for each rank */
    int gives_gpus;           /* whether each rank sees only its nearest GPU */
    int device_number;        /* from 1; 0: the devices take turns */
    int interleaves;          /* over `memory_nodes` */
    int ranks;                /* in an array: how many ranks it is for, before the next one's */
    int ranks_before;         /* those of other jobs, whose places are passed over */
    const char *cpu_set;      /* the cores to stay within, as in "0-3,8"; empty: all */
    const char *listed;       /* the cores of each rank in turn, or - for none, each followed by a blank */
    const char *excluded;     /* numbers of CPUs */
    const char *devices;      /* for topology_near_devices */
    const char *memory_nodes; /* as in "0-1" */
};

pass_function pass_binding;
bool binding_is_explicit(const struct binding *binding);

struct binder;

/* For `ranks` ranks on this host, within the CPUs that this process may use. Dies if the host cannot do as asked.
 * It sets this process's memory policy, for the ranks to inherit. */
struct binder *binder_open(const struct binding *bindings, int count, int ranks);
struct binder *binder_open_within(const struct binding *bindings, int count, int ranks, const struct cpu_mask *allowed);
void binder_close(struct binder *binder);

/* False if the rank stays unbound. `cpus` is that of the rank's plan_run. Dies if the host lacks those. */
bool binder_choose(const struct binder *binder, int local_rank, const char *cpus, struct cpu_mask *share);

/* The end of the line "rank R on HOST: ...". `share` is NULL for an unbound rank. The caller frees the text. */
char *binder_describe(const struct binder *binder, const struct cpu_mask *share);

/* How many parts of `level` this host offers under `binding`. For LEVEL_CORE, that may be threads. */
int binding_count_here(const struct binding *binding, enum topology_level level);
/* How many ranks fill this host. */
int binding_ranks_here(const struct binding *binding);
