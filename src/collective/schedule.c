/* The memory of a schedule: room for its steps, and scratch. */
#include "collective/schedule.h"

#include "base/memory.h"
#include "base/reason.h"
#include "object/error.h"

#include <inttypes.h>

/* Limits on the memory that is kept for the next collective. Fresh memory costs a page fault for every 4 KiB. */
enum { FIRST_STEPS = 32, KEPT_STEPS = 1024, KEPT_SCRATCH = 64 << 20 };

struct chunk {
    struct chunk *next;
    int64_t size;
    char bytes[];
};

static struct chunk *kept_chunk;

void schedule_grow(struct schedule *schedule)
{
    schedule->capacity = schedule->capacity ? 2 * schedule->capacity : FIRST_STEPS;
    schedule->steps = reallocate(schedule->steps, schedule->capacity, sizeof(struct step));
}

static struct chunk *take_chunk(int64_t size)
{
    struct chunk *chunk = kept_chunk;
    if (chunk && chunk->size >= size) {
        kept_chunk = NULL;
        return chunk;
    }
    chunk = malloc(sizeof *chunk + memory_size(size));
    if (chunk)
        chunk->size = size;
    return chunk;
}

static void give_back_chunk(struct chunk *chunk)
{
    if (chunk->size > KEPT_SCRATCH || (kept_chunk && kept_chunk->size >= chunk->size)) {
        free(chunk);
        return;
    }
    free(kept_chunk);
    kept_chunk = chunk;
}

/* An aligned base address that has memory from `lowest` to `lowest + bytes`. */
static void *scratch(struct schedule *schedule, int64_t lowest, int64_t bytes)
{
    if (bytes > schedule->free_to - schedule->free_from - SCRATCH_ALIGNMENT) {
        struct chunk *chunk = bytes < PTRDIFF_MAX / 2 ? take_chunk(bytes + SCRATCH_ALIGNMENT) : NULL;
        if (!chunk) {
            schedule->lacking = bytes;
            return NULL;
        }
        chunk->next = schedule->chunks;
        schedule->chunks = chunk;
        schedule->free_from = chunk->bytes;
        schedule->free_to = chunk->bytes + chunk->size;
    }
    char *first = schedule->free_from + ((uintptr_t)lowest - (uintptr_t)schedule->free_from) % SCRATCH_ALIGNMENT;
    schedule->free_from = first + bytes;
    return displace(first, -lowest);
}

struct array schedule_bytes(struct schedule *schedule, int64_t bytes)
{
    return (struct array){scratch(schedule, 0, bytes), bytes, datatype_byte};
}

struct array schedule_array(struct schedule *schedule, int64_t count, struct datatype *type)
{
    /* A user's function may assign whole C structs, padding included, so the bounds count as well as the data. */
    int64_t low = type->true_lb, high = type->true_lb + type->true_extent;
    if (type->lb <= low && type->lb + type->extent >= high) {
        low = type->lb;
        high = type->lb + type->extent;
    }
    int64_t reach = 0, bytes = 0;
    if (count && (__builtin_mul_overflow(count - 1, llabs(type->extent), &reach) ||
                  __builtin_add_overflow(reach, high - low, &bytes)))
        return (struct array){scratch(schedule, 0, INT64_MAX), count, type};
    return (struct array){scratch(schedule, type->extent < 0 ? low - reach : low, bytes), count, type};
}

void *schedule_notes(struct schedule *schedule, size_t count, size_t size)
{
    struct chunk *chunk = allocate_zeroed(1, sizeof *chunk + count * size);
    chunk->next = schedule->chunks;
    schedule->chunks = chunk;
    return chunk->bytes;
}

void schedule_take_scratch(struct schedule *schedule, struct schedule *from)
{
    while (from->chunks) {
        struct chunk *chunk = from->chunks;
        from->chunks = chunk->next;
        chunk->next = schedule->chunks;
        schedule->chunks = chunk;
    }
}

int schedule_fail_lacking(const struct schedule *schedule)
{
    return fail(MPI_ERR_NO_MEM,
                "there is no memory for %" PRId64
                " bytes of intermediate data; split the call into smaller ones, or %s",
                schedule->lacking, memory_advice());
}

struct array schedule_packed(struct schedule *schedule, struct array data)
{
    return data.type->direct ? (struct array){displace(data.base, data.type->true_lb), array_bytes(data), datatype_byte}
                             : schedule_bytes(schedule, array_bytes(data));
}

static void drop_steps(struct schedule *schedule)
{
    free(schedule->steps);
    schedule->steps = NULL;
    schedule->capacity = 0;
}

void schedule_clear(struct schedule *schedule)
{
    while (schedule->chunks) {
        struct chunk *chunk = schedule->chunks;
        schedule->chunks = chunk->next;
        give_back_chunk(chunk);
    }
    if (schedule->capacity > KEPT_STEPS)
        drop_steps(schedule);
    schedule->length = 0;
    schedule->in_flight = 0;
    schedule->op = NULL;
    schedule->lacking = 0;
    schedule->free_from = schedule->small_scratch;
    schedule->free_to = schedule->small_scratch + SMALL_SCRATCH;
}

void schedule_destroy(struct schedule *schedule)
{
    schedule_clear(schedule);
    drop_steps(schedule);
}

void schedules_stop(void)
{
    free(kept_chunk);
    kept_chunk = NULL;
}
