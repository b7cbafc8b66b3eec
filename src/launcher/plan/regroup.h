/* Where the ranks of a restarted job go. */
#pragma once

#include "launcher/plan/mapping.h"
#include "launcher/plan/plan.h"

struct former_placement {
    struct rank_map map;
    struct plan_host *hosts;
    int host_count;
    const char **cpus;  /* for each rank, as in a plan_run */
    int *leaders;       /* for each rank: the lowest of those with which it must share a host */
    struct hosts lost;  /* these get no ranks, unless there is no other */
    bool keeps_binding; /* the restart asks for no other */
};

/* `host_of` has each rank's index in `hosts`, as a new job would be placed. That stays if it parts no ranks that shared
 * a host or, if the user `has_chosen` it, none that must. Otherwise it is rewritten: ranks stay on their host, or at
 * least together, where the slots allow. Returns NULL, or a message that the caller frees. */
char *regroup(const struct former_placement *former, const struct hosts *hosts, const struct mapping *mapping,
              bool has_chosen, int *host_of);

bool regroup_moves_none(const struct former_placement *former, const struct hosts *hosts, const int *host_of);

/* Adds the former hosts, each with as many slots as it had ranks. A job that ran beside its mpiexec alone runs here. */
void regroup_list_hosts(const struct former_placement *former, struct hosts *hosts);
