/* An arena is one mapping of a shared file, made by a communicator's rank 0. As a rule it holds one window. But the
 * kernel limits a process's mappings (vm.max_map_count), so the more windows a process has, the more room it leaves in
 * a new arena for later windows of the same members. */
#pragma once

#include "base/shared_file.h"
#include "window/agreement.h"

/* Sums of a few such sizes do not overflow, and on 32 bits anything that can be mapped is below it. */
#define DEMAND_LIMIT min64(PTRDIFF_MAX - 1, INT64_MAX / 4)

/* What a window needs. Past DEMAND_LIMIT it is refused. */
struct demand {
    int64_t bytes, used; /* with the gaps that alignment makes, and without */
    int64_t alignment;
};

struct arena;

/* Collective: gives all members the same zeroed memory, or all the same `failure`. */
int arena_take(struct comm *comm, struct demand demand, struct arena **arena, void **memory,
               struct setup_error *failure);

/* Returns a window's pages to the kernel, for all members. */
void arena_discard(const struct arena *arena, void *memory, int64_t bytes);

void arena_release(struct arena *arena);

/* No further window is put in it. */
void arena_close(struct arena *arena);

bool arenas_hold(const void *address);

/* Those that have several members. */
void arenas_visit(void (*visit)(struct shared_mapping mapping));

/* Collective: one round of handing a descriptor from rank 0 to the other members, which may not reach all. `file` is -1
 * on those that lack it, and `stalls` starts at 0 and is kept between rounds. The members have to agree on `failure`
 * before the next round. */
int handout_round(struct comm *comm, int *file, int *stalls, struct setup_error *failure);
