/* How the ranks of a team are spread over hosts.
 *
 * Hosts are numbered in the order of their first ranks. Listing the ranks host by host gives each a slot. */
#pragma once

#include "collective/schedule.h"

/* Consecutive hosts that have `width` ranks each. */
struct stretch {
    int first_host, first_slot, width;
};

struct host_layout {
    int count;
    int narrowest;      /* the fewest ranks on a host */
    int subtree;        /* the ranks on a full host, if every host holds one subtree of the reductions' tree; else 0 */
    int *ranks, *slots; /* by slot and by rank; null if the ranks are in blocks, so that these are the same */
    int stretch_count;
    struct stretch stretches[];
};

/* `host_of` gives numbers below `limit`. */
struct host_layout *hosts_create(int size, int limit, int (*host_of)(const void *context, int rank),
                                 const void *context);
void hosts_destroy(struct host_layout *hosts);

/* The number after the last host gives the end. */
int hosts_first_slot(const struct host_layout *hosts, int host);
int hosts_holding(const struct host_layout *hosts, int slot);

static inline struct run hosts_slots(const struct host_layout *hosts, int host)
{
    int first = hosts_first_slot(hosts, host);
    return (struct run){first, hosts_first_slot(hosts, host + 1) - first};
}

static inline int hosts_rank_in(const struct host_layout *hosts, int slot)
{
    return hosts->ranks ? hosts->ranks[slot] : slot;
}

static inline int hosts_slot_of(const struct host_layout *hosts, int rank)
{
    return hosts->slots ? hosts->slots[rank] : rank;
}
