/* Which host each rank goes to. */
#pragma once

#include "launcher/plan/hosts.h"

/* All zeros is the default: hosts with counts are filled in order, and others share the ranks evenly. */
struct mapping {
    int per_host; /* takes the place of each host's count */
    bool by_host; /* round-robin over the hosts */
    enum { NUMBER_AS_MAPPED, NUMBER_IN_BLOCKS, NUMBER_IN_TURNS } numbering;
    bool within_slots; /* no host may get more ranks than it has slots */
};

/* How many ranks fill the hosts. A host without a count has `cores`, unless another host has a count. */
int64_t mapping_slots(const struct mapping *mapping, const struct hosts *hosts, int cores);

/* Writes each rank's index in `hosts`, whose `used` ranks keep their slots. Returns NULL, or a message to free. */
char *mapping_place(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of);
