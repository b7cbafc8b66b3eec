/* How entry points give their buffers a place. They call these only where gpu_is_possible(), after all other checks.
 * A datatype that does not matter on this rank is null. */
#pragma once

#include "base/lock.h"
#include "base/numbers.h"
#include "datatype/device.h"

/* Swaps the type for its twin if the buffer is in GPU memory. Of buffers that share a type, any one does so. */
int place_buffer(struct datatype **type, const void *base, int64_t count) COLD;

/* The same for the blocks of a v form, which must lie in one place. With no displacements, they follow each other. */
int place_blocks(struct datatype **type, const void *base, int64_t blocks, struct numbers counts,
                 struct numbers displacements) COLD;

/* Each block of a w form has its own place. This only makes sure that datatype_at() will find it. */
int place_typed_blocks(const MPI_Datatype *types, const void *base, int64_t blocks, struct numbers counts,
                       struct numbers displacements) COLD;

/* lock_enter_quickly(), but also false where gpu_is_possible(). That costs one instruction more. */
static inline ALWAYS_INLINE bool enter_quickly_without_gpu(void)
{
#if defined WITHOUT_GPUS || defined HIDES_GPU_WATCH
    return !gpu_is_possible() && lock_enter_quickly();
#else
    return lock_use_bias_unless(&lock.enters_quickly, PEEK(gpu_watch));
#endif
}
