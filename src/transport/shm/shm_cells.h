/* The pool of cells. A cell belongs to whoever read it last, and is that member's first choice for its next send,
 * because its lines are then in that member's cache. Only a surplus goes back to the pool, in batches. */
#pragma once

#include "transport/shm/shm.h"

/* Enough to fill every queue and every member's cache, so a sender that has claimed room always finds one. */
enum { SHM_CELLS_PER_MEMBER = SHM_CELLS_PER_QUEUE + SHM_CELL_CACHE };

void shm_refill_cell_cache(struct shm_segment *segment);
void shm_trim_cell_cache(struct shm_segment *segment);

static inline uint32_t shm_take_cell(struct shm_segment *segment)
{
    if (segment->cached_cell_count == 0)
        shm_refill_cell_cache(segment);
    return segment->cached_cells[--segment->cached_cell_count];
}

static inline void shm_keep_cell(struct shm_segment *segment, uint32_t cell)
{
    if (segment->cached_cell_count == SHM_CELL_CACHE)
        shm_trim_cell_cache(segment);
    segment->cached_cells[segment->cached_cell_count++] = cell;
}
