/* Buffers in GPU memory. Such a buffer travels with a twin of its datatype: a counted object with the same shape, which
 * names the buffer's place and is never direct. A type keeps its twins until the program frees it. */
#pragma once

#include "datatype/datatype.h"
#include "gpu/gpu.h"

/* These three lend the type that they give. Call them only while the program has a handle for `type`, which may itself
 * be a twin. For host memory, and for an empty buffer, they give the plain type. */
struct datatype *datatype_twin(struct datatype *type, struct gpu_place *place);

/* Replaces `*type` by the one for `count` of it at `base`. Fails if they lie in several places. */
int datatype_locate(struct datatype **type, const void *base, int64_t count);

/* The same for a buffer that the entry point has accepted. */
struct datatype *datatype_locate_again(struct datatype *type, const void *base, int64_t count);

static inline struct datatype *datatype_at(struct datatype *type, const void *base, int64_t count)
{
    return gpu_is_possible() ? datatype_locate_again(type, base, count) : type;
}

void datatype_free_twins(struct datatype *type);

/* Pending operations keep theirs. */
static inline void datatype_drop_twins(struct datatype *type UNUSED)
{
#ifndef WITHOUT_GPUS
    if (type->twins)
        datatype_free_twins(type);
#endif
}

/* A twin by value, for any type. It must not be retained. */
static inline struct datatype datatype_placed(const struct datatype *type, struct gpu_place *place)
{
    struct datatype placed = *type;
    placed.plain = place ? datatype_plain(type) : NULL;
    placed.place = place;
    placed.direct = placed.dense && !place;
    return placed;
}

/* Whether one copy can move the first `bytes` of a buffer. A dense type may span allocations that touch. */
bool device_is_one_run(const struct datatype *type, const void *base, int64_t bytes);

/* Add to `batch` the copies between part of a twin's stream and host memory. Small scattered blocks have been moved
 * when they return. After a failure nothing of the batch is in flight. */
int device_pack_start(const struct datatype *twin, const void *base, int64_t offset, void *packed, size_t bytes,
                      struct gpu_batch *batch);
int device_unpack_start(const struct datatype *twin, void *base, int64_t offset, const void *packed, size_t bytes,
                        struct gpu_batch *batch);

/* The blocking forms. In device_copy either type may be a twin. */
int device_pack(const struct datatype *twin, const void *base, int64_t offset, void *packed, size_t bytes);
int device_unpack(const struct datatype *twin, void *base, int64_t offset, const void *packed, size_t bytes);
int device_copy(void *to, const struct datatype *to_type, const void *from, const struct datatype *from_type,
                int64_t bytes);

/* For a list of runs that are not empty, such as a window's target gets. It blocks. */
int device_move_runs(struct gpu_place *place, void *base, const struct runs *list, size_t count, void *packed,
                     bool unpack);

/* The place of an address as a number, which is 0 for the host. Like device_move_runs, it needs no lock. */
intptr_t device_place_of(const void *address);

/* datatype_pack and its kin return no errors, so each thread keeps its first. Whoever knows the request that a copy
 * belongs to takes the failure straight after it. Otherwise the thread's call fails, if it has a buffer. */
void device_keep_failure(int error);
int device_failure_or(int error) COLD;

extern HIDDEN bool device_has_ever_failed;

/* `error` if there is one, and else the kept failure, which is forgotten in either case. */
static inline int device_outcome(int error)
{
#ifndef WITHOUT_GPUS
    if (unlikely(PEEK(device_has_ever_failed)))
        return device_failure_or(error);
#endif
    return error;
}

/* MPI_SUCCESS, or as if from fail(). */
static inline int device_take_failure(void)
{
    return device_outcome(MPI_SUCCESS);
}
