/* The shared part of the pool of cells: a stack of batches, and the cells that nobody has touched yet. */
#include "transport/shm/shm_cells.h"

#include <string.h>

enum { BATCH = 8 };

/* Written in the first of its cells. The top of the stack is that cell plus one, below a count of changes that tells a
 * batch that came back from one that never left. */
struct batch {
    _Atomic uint32_t below;
    uint32_t cells[BATCH];
};

static struct batch *batch_in(const struct shm_segment *segment, uint32_t cell)
{
    return (struct batch *)(void *)shm_cell(segment, cell);
}

static uint64_t next_top(uint64_t top, uint32_t entry)
{
    return ((top >> 32) + 1) << 32 | entry;
}

static bool take_spare_batch(struct shm_segment *segment)
{
    /* Acquires what shm_trim_cell_cache released. */
    uint64_t top = atomic_load_explicit(&segment->commons->spare_cells, memory_order_acquire);
    while ((uint32_t)top) {
        struct batch *batch = batch_in(segment, (uint32_t)top - 1);
        uint64_t below = next_top(top, atomic_load_explicit(&batch->below, memory_order_relaxed));
        if (atomic_compare_exchange_weak(&segment->commons->spare_cells, &top, below)) {
            memcpy(segment->cached_cells, batch->cells, sizeof batch->cells);
            return true;
        }
    }
    return false;
}

static bool take_new_batch(struct shm_segment *segment)
{
    uint32_t first = atomic_load_explicit(&segment->commons->cells_used, memory_order_relaxed);
    if (first == (uint32_t)segment->members * SHM_CELLS_PER_MEMBER ||
        !atomic_compare_exchange_weak(&segment->commons->cells_used, &first, first + BATCH))
        return false;
    for (uint32_t i = 0; i < BATCH; i++)
        segment->cached_cells[i] = first + BATCH - 1 - i;
    return true;
}

void shm_refill_cell_cache(struct shm_segment *segment)
{
    while (!take_spare_batch(segment) && !take_new_batch(segment))
        cpu_relax();
    segment->cached_cell_count = BATCH;
}

void shm_trim_cell_cache(struct shm_segment *segment)
{
    uint32_t first = segment->cached_cells[0];
    struct batch *batch = batch_in(segment, first);
    memcpy(batch->cells, segment->cached_cells, sizeof batch->cells);
    segment->cached_cell_count -= BATCH;
    memmove(segment->cached_cells, segment->cached_cells + BATCH,
            segment->cached_cell_count * sizeof *segment->cached_cells);

    uint64_t top = atomic_load_explicit(&segment->commons->spare_cells, memory_order_relaxed);
    do
        atomic_store_explicit(&batch->below, (uint32_t)top, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&segment->commons->spare_cells, &top, next_top(top, first + 1)));
}
