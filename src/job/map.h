/* Which host each rank of a job is on. A block or cyclic placement takes a few stripes, however large the job. */
#pragma once

#include "base/compiler.h"

/* The kernel cannot number more processes than this on a host, and no machine has run a larger job. */
enum { RANKS_MAX = 1 << 22 };

/* Its ranks, up to the next stripe's first, are dealt `width` at a time to `hosts` consecutive hosts, in turns. */
struct stripe {
    int32_t first_rank, first_host, hosts, width;
};

struct rank_map {
    struct stripe *stripes;
    int stripe_count, size;
};

/* From the host of each rank. The caller frees the stripes. */
struct rank_map map_compress(const int *hosts, int size);

/* For one from another process: whether it puts every rank on one of that many hosts. */
bool map_is_sound(const struct rank_map *map, int host_count);

int map_host_of(const struct rank_map *map, int rank);

/* The ranks of one host, ascending. */
struct local_ranks {
    int *ranks; /* the caller frees it */
    int count;
};

struct local_ranks map_local_ranks(const struct rank_map *map, int host);

/* The index of `rank`, or -1. */
int local_ranks_find(const struct local_ranks *locals, int rank);
