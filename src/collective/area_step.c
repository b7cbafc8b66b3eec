/* Steps, and reading what was staged for them. */
#include "collective/area_step.h"

#include "base/memory.h"
#include "collective/mismatch.h"
#include "job/job.h"
#include "message/core/backoff.h"
#include "message/core/loss.h"
#include "object/error.h"

enum {
    PIECE = 2048,   /* vectors are combined in pieces, so that partial results stay in the first-level cache */
    TREE_DEPTH = 17 /* for all the ranks that a host can have */
};

alignas(CACHE_LINE) static char scratch[TREE_DEPTH * PIECE];

/* At each level of a step, a member reads one sync slot from each of the blocks that make up the next larger block. */
struct sync_level {
    struct shm_area *area;
    int number;
    int first, end, width; /* the larger block, and the size of those within it */
    int unread;            /* the first block whose slot has not been seen */
    uint32_t signature;    /* DISAGREEMENT once two have differed */
};

/* Readers spread over the members of each block. */
static inline bool all_have_written(void *subject)
{
    struct sync_level *level = subject;
    const struct shm_area *area = level->area;
    int unread = level->unread, end = level->end, width = level->width, size = area->size, own = area->rank;
    uint64_t step = area->step;
    size_t row = shm_area_slot_row(area, level->number, step);
    for (; unread < end; unread += width) {
        const struct sync_slot *slot = area->members[counterpart_in_block(size, unread, width, own)].slots + row;
        if (atomic_load_explicit(&slot->step, memory_order_acquire) != step)
            break;
        if (unlikely(slot->signature != level->signature))
            level->signature = DISAGREEMENT;
    }
    level->unread = unread;
    return unread >= end;
}

struct watched_level {
    struct pending_collective pending;
    struct sync_level *level;
    int error;
    char *why;
};

static void abandon(struct pending_collective *pending, int error, const char *why)
{
    struct watched_level *watched = CONTAINER_OF(pending, struct watched_level, pending);
    watched->error = error;
    watched->why = duplicate_text(why);
}

static bool is_settled(void *subject)
{
    struct watched_level *watched = subject;
    return watched->error || watched->level->area->is_withdrawn || all_have_written(watched->level);
}

static COLD int give_back_number(struct shm_area *area)
{
    area->comm->collectives[false]--;
    return WITHDRAWN;
}

/* The last to arrive never waits, and its other operations must go on all the same. */
static inline int keep_up(struct shm_area *area)
{
    if (likely(progress_is_idle()))
        return MPI_SUCCESS;
    area->is_awaited = true;
    progress_keep_up();
    area->is_awaited = false;
    return unlikely(area->is_withdrawn) ? give_back_number(area) : MPI_SUCCESS;
}

/* A member that died after its part fails nobody who has all slots. A failed step is not taken back, and nothing more
 * is written, since a member that has not heard may yet finish it. */
static COLD int end_doomed_level(struct sync_level *level)
{
    if (all_have_written(level))
        return MPI_SUCCESS;
    shm_areas_retire();
    return loss_refuse(level->area->comm);
}

/* A rank that sends messages for this collective will never write its sync slot. The step is then taken back. */
static NOINLINE int sleep_for_slots(struct sync_level *level)
{
    struct shm_area *area = level->area;
    if (unlikely(area->is_withdrawn))
        return give_back_number(area);
    if (unlikely(area->is_retired))
        return end_doomed_level(level);
    struct watched_level watched = {{.is_in_shm = true, .abandon = abandon}, level, MPI_SUCCESS, NULL};
    pending_collective_assign(&watched.pending, area->comm, area->number);
    pending_collective_begin(&watched.pending);
    area->is_awaited = true;
    if (!progress_is_idle())
        progress_keep_up();
    progress_wait(is_settled, &watched);
    area->is_awaited = false;
    pending_collective_end(&watched.pending);
    if (!watched.error)
        return unlikely(area->is_withdrawn) ? give_back_number(area) : MPI_SUCCESS;
    if (area->is_retired && !area->is_withdrawn) {
        free(watched.why);
        return end_doomed_level(level);
    }
    if (!area->is_withdrawn)
        shm_area_take_back_step(area);
    fail(watched.error, "%s", watched.why);
    free(watched.why);
    return watched.error;
}

/* Whether a member that is not in this step has asked to hear of it. It then has to ask again. */
static bool answer_watch(const struct sync_level *level, int rank)
{
    _Atomic int *watch = &level->area->members[rank].state->watch;
    int wanted = atomic_load(watch);
    if (wanted == WATCH_NONE || (wanted != WATCH_ANY && wanted != WATCH_TAG + collective_tag(level->area->number) &&
                                 level->signature != DISAGREEMENT))
        return false;
    atomic_store(watch, WATCH_NONE);
    return true;
}

/* The members at one place of their blocks read one another's slots, so only the last of them, which sees all, wakes
 * the rest. A member of a short block also serves further places, whose slots it does not read. */
static NOINLINE void wake_readers(struct sync_level *level)
{
    const struct shm_area *area = level->area;
    int own = area->rank & (level->width - 1), count = (int)min64(level->width, area->size - (area->rank - own));
    bool is_last = all_have_written(level);
    for (int place = own; place < level->width; place += count)
        for (int rank = level->first + place; rank < level->end; rank += level->width)
            if (is_last || place != own || answer_watch(level, rank))
                shared_memory_wake(area->members[rank].member);
}

/* The fence comes after the spinning, when the store that it waits for has long gone out. */
static inline int wait_for_slots(struct sync_level *level)
{
    unsigned spins = lock.held_by_mutex || progress_has_work() ? 0 : backoff_policy.spins;
    for (; !all_have_written(level) && spins && !shared_memory_peek(); spins--)
        cpu_relax();
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(shared_memory_has_sleepers()))
        wake_readers(level);
    /* When oversubscribed, one yield ends most waits, and costs less without the wait loop (row "crowded barrier"). */
    if (level->unread < level->end && job.oversubscribed && !lock.held_by_mutex && progress_is_idle()) {
        level->area->is_awaited = true;
        if (backoff_spend(&(struct backoff){0}) && !level->area->is_withdrawn)
            all_have_written(level);
        level->area->is_awaited = false;
    }
    if (level->unread < level->end)
        return sleep_for_slots(level);
    return keep_up(level->area);
}

static inline ALWAYS_INLINE const char *operand(const struct operands *operands, int index, size_t offset)
{
    const struct shm_area *area = operands->area;
    int rank = counterpart_in_block(area->size, operands->first + index * operands->width, operands->width, area->rank);
    if (operands->own && rank == area->rank)
        return displace(operands->own, (int64_t)offset);
    if (operands->are_in_slots)
        return shm_area_slot(area, rank, operands->level, area->step)->data;
    return staging_of(area, rank) + offset;
}

/* The results of whole subtrees wait on a stack, whose bottom is `out`. Operand n completes one for each factor of two
 * in n + 1, and the last completes all. */
static inline ALWAYS_INLINE void combine_piece(struct operands operands, size_t offset, size_t bytes, char *out)
{
    const char *stack[TREE_DEPTH];
    for (int index = 0, depth = 0; index < operands.count; index++) {
        const char *value = operand(&operands, index, offset);
        for (int bits = index + 1 < operands.count ? index : -1; bits & 1 && depth > 0; bits >>= 1) {
            char *joined = --depth ? scratch + (size_t)(depth - 1) * (size_t)round_up((int64_t)bytes, CACHE_LINE) : out;
            operands.kernel(joined, stack[depth], value, bytes);
            value = joined;
        }
        stack[depth++] = value;
    }
}

void operands_combine(const struct operands *operands, size_t start, size_t end, char *out)
{
    size_t piece = operands->count > 2 ? PIECE : STAGING_BYTES;
    for (size_t offset = start; offset < end; offset += piece) {
        size_t bytes = end - offset < piece ? end - offset : piece;
        if (operands->count > 1)
            combine_piece(*operands, offset, bytes, displace(out, (int64_t)offset));
        else
            memcpy(displace(out, (int64_t)offset), operand(operands, 0, offset), bytes);
    }
}

/* In place, a lower level has overwritten it. */
static COLD NOINLINE int restore_input(const struct shm_area *area, void *out, size_t bytes, int error)
{
    if (error == WITHDRAWN)
        memcpy(out, area->withdrawn_input, bytes);
    return error;
}

static inline ALWAYS_INLINE int take_step(struct shm_area *area, uint32_t signature, reduction_kernel *kernel,
                                          const void *in, void *out, size_t bytes)
{
    area->step++;
    struct sync_level level = {.area = area, .signature = signature};
    for (level.width = 1; level.width < area->size; level.width *= area->radix, level.number++) {
        level.unread = level.first = area->rank & -(level.width * area->radix);
        level.end = (int)min64(level.first + (int64_t)level.width * area->radix, area->size);
        if (level.end - level.first <= level.width)
            continue;
        struct sync_slot *own = shm_area_slot(area, area->rank, level.number, area->step);
        if (kernel)
            copy_small(own->data, in, bytes);
        own->signature = level.signature;
        atomic_store_explicit(&own->tag, collective_tag(area->number), memory_order_relaxed);
        atomic_store_explicit(&own->step, area->step, memory_order_release);
        int error = wait_for_slots(&level);
        if (unlikely(error))
            return kernel ? restore_input(area, out, bytes, error) : error;
        if (kernel && likely(level.signature != DISAGREEMENT)) {
            int blocks = ((level.end - level.first - 1) >> __builtin_ctz((unsigned)level.width)) + 1;
            combine_piece((struct operands){kernel, area, level.first, level.width, blocks, true, level.number, NULL},
                          0, bytes, out);
            in = out;
        }
    }
    if (likely(level.signature != DISAGREEMENT))
        return MPI_SUCCESS;
    return fail(MPI_ERR_NOT_SAME, "the ranks are in different collective calls, or disagree on the root, the op or the "
                                  "number of bytes, or one has failed in this call");
}

int step_take(struct shm_area *area, uint32_t signature)
{
    return take_step(area, signature, NULL, NULL, NULL, 0);
}

int step_reduce(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const void *in, void *out,
                size_t bytes)
{
    return take_step(area, signature, kernel, in, out, bytes);
}

void slices_read(const struct shm_area *area, const struct slices *slices, size_t start, size_t end, struct array to,
                 int64_t shift)
{
    for (size_t position = start / slices->each, next; start < end; start = next, position++) {
        next = (size_t)min64((int64_t)((position + 1) * slices->each), (int64_t)end);
        datatype_unpack(to.type, to.base, (int64_t)start + shift,
                        staging_of(area, holder_at(&slices->holders, (int)position)) + start, next - start);
    }
}

int slices_bring_near(struct shm_area *area, uint32_t signature, struct slices *slices)
{
    int error = MPI_SUCCESS;
    for (int tier = 0; tier < area->groups.tier_count && slices->bytes >= LEAST_GROUPED_BYTES && !error; tier++) {
        const struct holders *group = &area->groups.tiers[tier];
        size_t each = slice_bytes(group, slices->bytes), start = (size_t)group->position * each;
        slices_read(area, slices, start, start + piece_length((int64_t)slices->bytes, (int64_t)start, (int64_t)each),
                    (struct array){own_staging(area), 0, datatype_byte}, 0);
        *slices = (struct slices){*group, each, slices->bytes};
        error = step_take(area, signature);
    }
    return error;
}
