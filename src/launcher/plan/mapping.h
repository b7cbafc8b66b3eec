/* Which host each rank goes to. */
#pragma once

#include "launcher/plan/hosts.h"

enum { NUMBER_AS_MAPPED, NUMBER_IN_BLOCKS, NUMBER_IN_TURNS };

/* All zeros is the default: hosts with counts are filled in order, and others share the ranks evenly. */
struct mapping {
    int per_host; /* takes the place of each host's count */
    bool by_host; /* round-robin over the hosts */
    int numbering;
    bool spans;         /* with turns of `turn` ranks */
    int span_level;     /* a host's turn is one rank for each of its parts of this level */
    int turn;           /* how many those are; 0: one */
    int default_slots;  /* of a host file's hosts that have no count */
    bool by_line;       /* a host that is named again gets its further slots at that point */
    bool is_sequential; /* each mention of a host is for one rank */
    bool counts_anew;   /* `per_host` is on top of the ranks that the hosts have */
    bool not_here;      /* mpiexec's host gets none */
    bool within_slots;  /* no host may get more ranks than it has slots */
};

/* How many ranks fill the hosts. A host without a count has `cores`, unless another host has a count. */
int64_t mapping_slots(const struct mapping *mapping, const struct hosts *hosts, int cores);

/* Writes each rank's index in `hosts`, whose `used` ranks keep their slots. Returns NULL, or a message to free. */
char *mapping_place(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of);
