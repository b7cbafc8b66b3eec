/* What collectives through shared memory are made of. A step is a barrier that can also reduce a few bytes; longer data
 * is staged before a step, and read after it. */
#pragma once

#include "collective/engine.h"
#include "collective/numbering.h"
#include "collective/shm_area.h"

enum { DISAGREEMENT = 0 }; /* as a signature; real ones are odd */

/* In place of a step's error: a checkpoint has withdrawn the call, which is to begin again by messages. It can only be
 * a call's first step, so until that is over, a call must change none of its input. */
enum { WITHDRAWN = -1 };

/* Begins a collective, and gives what all members must agree on. */
static inline uint32_t steps_begin(struct shm_area *area, enum form form, enum collective_kind kind, int root,
                                   const struct op *op, int64_t bytes)
{
    area->number = collective_take_number(area->comm, false);
    uint32_t hash = (uint32_t)mix64((uint64_t)bytes << 26 ^ collective_call_signature(kind, root, op));
    return (hash << 2 | form << 1 | 1) ^ area->comm->step_spoiler;
}

/* Each returns once all members have begun the step. The second reduces up to COPY_SMALL_LIMIT bytes. */
int step_take(struct shm_area *area, uint32_t signature);
int step_reduce(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const void *in, void *out,
                size_t bytes);

/* Two members swap their buffers at each step, so that each writes the lines that it has just read (row "allgather
 * 32 KiB"). Neither may therefore read its own. */
static inline char *staging_at(const struct shm_area *area, int rank, uint64_t step)
{
    if (area->size == 2)
        return area->members[((unsigned)rank + step) % 2].staging;
    return area->members[rank].staging + step % 2 * STAGING_BYTES;
}

/* What a member staged for the last step. */
static inline const char *staging_of(const struct shm_area *area, int rank)
{
    return staging_at(area, rank, area->step);
}

/* Where this member writes for the coming step. */
static inline char *own_staging(const struct shm_area *area)
{
    return staging_at(area, area->rank, area->step + 1);
}

/* Whether that many bytes can come with the sync slots of step_take: all must then read the slots of all. */
static inline bool fits_slots(const struct shm_area *area, int64_t bytes)
{
    return bytes <= COPY_SMALL_LIMIT && area->size <= area->radix;
}

/* For a step in which no member has more than `most` bytes. */
static inline char *staging_or_slot(const struct shm_area *area, int rank, uint64_t step, int64_t most)
{
    return fits_slots(area, most) ? shm_area_slot(area, rank, 0, step)->data : staging_at(area, rank, step);
}

/* How many of `bytes` the step takes that follows `done` of them, if it has `room`. */
static inline size_t piece_length(int64_t bytes, int64_t done, int64_t room)
{
    return (size_t)max64(0, min64(room, bytes - done));
}

/* The operands of a reduction: one from each block of `width` members from `first` on. */
struct operands {
    reduction_kernel *kernel;
    const struct shm_area *area;
    int first, width, count;
    bool are_in_slots; /* those of `level`; or else staged */
    int level;
    const char *own; /* if not null, this member's operand, which it did not stage */
};

/* Combines the bytes from `start` to `end`, as of the last step, into the same ones of `out`, in the fixed tree. */
void operands_combine(const struct operands *operands, size_t start, size_t end, char *out);

/* A vector that is staged in slices. Each lies at its own offset in its holder's buffer. */
struct slices {
    struct holders holders;
    size_t each, bytes;
};

/* Further steps pay only for this much. A reasoned value: a step across sockets takes about as long as copying half. */
enum { LEAST_GROUPED_BYTES = 32 << 10 };

/* For a vector that every member is to read: stages a copy of it within each group, and changes `slices` to that. */
int slices_bring_near(struct shm_area *area, uint32_t signature, struct slices *slices);

/* Unpacks the bytes from `start` to `end`, each to its offset plus `shift` in the array's stream. */
void slices_read(const struct shm_area *area, const struct slices *slices, size_t start, size_t end, struct array to,
                 int64_t shift);
