/* GPU memory: where an address lies, and copies to and from it. Nothing outside this folder names a vendor's call.
 *
 * Any thread may call these functions, with or without the library's lock, and its current context stays as it was.
 * An `int` result is MPI_SUCCESS or what fail() has returned, with the driver's call in the explanation. */
#pragma once

#include "base/compiler.h"

/* A context on a device, to which device, managed, pool or VMM memory belongs. Null stands for host memory, pinned or
 * not. Places are never freed, and can be compared as pointers. */
struct gpu_place {
    int device; /* the ordinal in this process */
    int index;  /* places are numbered from 0 */
};

/* Points to a null pointer as long as every buffer is sure to be in host memory. */
extern HIDDEN void *const *gpu_watch;

/* That pointer is the loader's, which may write or free it at any time; watch.c says why that does no harm. */
#if defined __SANITIZE_THREAD__ || defined __SANITIZE_ADDRESS__
#define HIDES_GPU_WATCH
#define READS_GPU_WATCH __attribute__((no_sanitize("thread", "address"), noinline, unused))
#else
#define READS_GPU_WATCH inline ALWAYS_INLINE
#endif

/* False in a process without a driver, except between the loading of a library and the next look. */
static READS_GPU_WATCH bool gpu_is_possible(void)
{
#ifdef WITHOUT_GPUS
    return false;
#else
    return unlikely(PEEK(*__atomic_load_n(&gpu_watch, __ATOMIC_ACQUIRE)) != NULL);
#endif
}

/* Examines what has been loaded since the last look. It may wait for a thread that is inside dlopen, whose constructors
 * may call MPI. So call it before taking the library's lock. */
void gpu_look(void);

/* `address` is that of a byte of the buffer. Fails for the device memory of another vendor. */
int gpu_locate(const void *address, struct gpu_place **place);

/* Where the allocation that holds this device address ends, or 0 if the driver does not say. */
uintptr_t gpu_allocation_end(const void *address);

/* One side of a copy. Rows begin `pitch` bytes apart; any pitch will do, but only one of at least a row is fast. */
struct gpu_span {
    struct gpu_place *place;
    const void *address;
    int64_t pitch;
};

/* Copies that finish together. It starts as all zeros, and is so again once it has finished or failed. After a failure
 * none of its copies is in flight. Its copies all have the same two places, of which at least one is not null. */
struct gpu_batch {
    struct gpu_queue *queue;
    void *event;
    uint64_t epoch;
};

/* Starts to copy `rows` rows of `width` bytes. A copy from or to host memory outside the pinned pool may block. */
int gpu_start_rows(struct gpu_batch *batch, struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows);

/* A batch also waits for those that were started before its first test. */
int gpu_test(struct gpu_batch *batch, bool *finished);
int gpu_wait(struct gpu_batch *batch);

static inline int gpu_start(struct gpu_batch *batch, struct gpu_place *to_place, void *to, struct gpu_place *from_place,
                            const void *from, int64_t bytes)
{
    return gpu_start_rows(batch, (struct gpu_span){to_place, to, 0}, (struct gpu_span){from_place, from, 0}, bytes, 1);
}

/* Returns when the bytes have arrived. Both places may be null. */
int gpu_copy(struct gpu_place *to_place, void *to, struct gpu_place *from_place, const void *from, int64_t bytes);

/* Whether any batch is unfinished. No signal comes when one finishes, so a rank then naps rather than sleeps. */
bool gpu_is_copying(void);

/* The pinned pool. Its pieces serve every place, and stay valid until gpu_stop(). Null if all are taken. */
enum { GPU_PIECE_BYTES = 512 << 10, GPU_PIECES = 32 };
void *gpu_take_piece(struct gpu_place *place);
void gpu_return_piece(void *piece);

/* Lets another process of this host reach a buffer. It is plain bytes, the same for 32 and 64 bits. */
struct gpu_ticket {
    uint64_t exporter, allocation; /* together, never used again */
    uint64_t base, size, offset;
    char handle[64];
};

/* False if these bytes cannot be shared, as in managed, pool and VMM memory. That is no error: stage them. */
bool gpu_export(struct gpu_place *place, const void *address, int64_t bytes, struct gpu_ticket *ticket);

/* The exported address as memory of `place`, or null, which is no error either. The ticket must be another process's.
 * Give the result to gpu_release() once the copies have finished. A few allocations stay open for the next time. */
void *gpu_import(struct gpu_place *place, const struct gpu_ticket *ticket);
void gpu_release(const void *imported);

/* Closes the allocations that have not been used for a while, since their owners may have freed them. Returns whether
 * any is still open: if so, call it again within about GPU_IDLE_MS. It is cheap when none is. */
enum { GPU_IDLE_MS = 1000 };
bool gpu_close_idle(void);

/* Whether the program has loaded the driver. */
bool gpu_has_driver(void);

/* When MPI ends. Gives back all that is held of the driver; a later call takes it anew. */
void gpu_stop(void);
