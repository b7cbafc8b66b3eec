/* Datatypes, as the rest of the library uses them: their sizes, and moving their bytes. */
#pragma once

#include "datatype/shape.h"
#include "object/object.h"

#include <string.h>

struct datatype {
    struct object object;
    int64_t size;
    int64_t lb, extent, true_lb, true_extent;
    bool committed;
    bool dense;         /* any count of it is one run of bytes in type-map order, starting at true_lb */
    bool direct;        /* it is dense, and the CPU may touch the bytes */
    bool has_addresses; /* it was built with distances in bytes, so its blocks may lie in different allocations */
    uint32_t loans;     /* how many of its handles are lent to running user functions */
    struct shape shape;
    struct layout *own_layouts; /* the nodes made for it; the types in its recipe keep the others alive */
    struct recipe *recipe;      /* null for a predefined type */
    struct twins *twins;        /* see device.h */
    struct gpu_place *place;    /* these three are null unless it is a twin */
    struct datatype *plain, *next_twin;
};

static inline bool datatype_is_twin(const struct datatype *type UNUSED)
{
#ifdef WITHOUT_GPUS
    return false;
#else
    return unlikely(type->place != NULL);
#endif
}

/* The program's own type, for its handle and for comparing. */
static inline struct datatype *datatype_plain(const struct datatype *type)
{
    return datatype_is_twin(type) ? type->plain : (struct datatype *)type;
}

/* A zeroed object with one reference. */
struct datatype *datatype_allocate(void);

/* MPI_BYTE, for the library's own messages. */
extern HIDDEN struct datatype *const datatype_byte;

/* The packed form of an array of `type` at `base` is a stream of bytes. These copy any part of it, and keep no state
 * between calls. `packed` is in host memory. With a twin they block, and keep a failure for device_take_failure(). */
void layout_pack(const struct datatype *type, const void *base, int64_t offset, void *packed, size_t bytes);
void layout_unpack(const struct datatype *type, void *base, int64_t offset, const void *packed, size_t bytes);

/* The size of `count` elements. The entry point has checked for overflow, and the compiler reuses its product. */
static inline int64_t datatype_bytes(const struct datatype *type, int64_t count)
{
    int64_t bytes;
    if (__builtin_mul_overflow(count, type->size, &bytes))
        __builtin_unreachable();
    return bytes;
}

static inline void datatype_pack(const struct datatype *type, const void *base, int64_t offset, void *packed,
                                 size_t bytes)
{
    if (!type->direct)
        layout_pack(type, base, offset, packed, bytes);
    else if (bytes)
        memcpy(packed, displace(base, type->true_lb + offset), bytes);
}

static inline void datatype_unpack(const struct datatype *type, void *base, int64_t offset, const void *packed,
                                   size_t bytes)
{
    if (!type->direct)
        layout_unpack(type, base, offset, packed, bytes);
    else if (bytes)
        memcpy(displace(base, type->true_lb + offset), packed, bytes);
}

/* Copies the first `bytes` of one array's stream into another's. */
void datatype_copy(void *to, const struct datatype *to_type, const void *from, const struct datatype *from_type,
                   int64_t bytes);

/* The datatype with this handle, or null. */
static inline struct datatype *datatype_named(MPI_Datatype handle)
{
    return object_find(OBJECT_DATATYPE, (uintptr_t)handle);
}

/* Sets the sizes and bounds that follow from a shape. False if they do not fit in 64 bits. */
bool datatype_take_shape(struct datatype *type, const struct shape *shape);

/* `count` runs of `length` bytes, `stride` apart: a datatype in memory that cannot be addressed, such as a file or a
 * remote window. */
struct runs {
    int64_t at, length, count, stride;
};

/* The next runs of an array from `offset` in its packed stream. They cover from 1 to `bytes` bytes. */
struct runs datatype_runs_at(const struct datatype *type, int64_t offset, int64_t bytes);
