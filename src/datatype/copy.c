/* One copying loop, which the compiler specialises for each way of finding blocks and each short length. */
#include "datatype/copy.h"

/* Software prefetch: one side is often in another core's cache, and the CPU's prefetcher stops at the end of each page.
 * Bench row: "column of 1024 doubles". */
enum { BLOCKS_AHEAD = 128, BLOCKS_PER_PREFETCH = 4 };

enum pattern { STRIDED, GATHER, SCATTER };

struct loop {
    enum pattern pattern;
    void *to;
    const void *from;
    intptr_t to_stride, from_stride;
    const int64_t *displacements;
    size_t count;
};

/* Copies the next block. `width` is that of copy_both_ends, or 0 for a plain copy. */
static inline ALWAYS_INLINE void step(struct loop *loop, size_t length, size_t width)
{
    char *to = loop->pattern == SCATTER ? displace(loop->to, *loop->displacements++) : loop->to;
    const char *from = loop->pattern == GATHER ? displace(loop->from, *loop->displacements++) : loop->from;
    if (width)
        copy_both_ends(to, from, length, width);
    else
        memcpy(to, from, length);
    loop->to = displace(loop->to, loop->to_stride);
    loop->from = displace(loop->from, loop->from_stride);
}

static inline ALWAYS_INLINE void run(struct loop loop, size_t length, size_t width)
{
    for (; loop.pattern == STRIDED && loop.count > BLOCKS_AHEAD; loop.count -= BLOCKS_PER_PREFETCH) {
        __builtin_prefetch(displace(loop.from, loop.from_stride * BLOCKS_AHEAD));
        prefetch_for_writing(displace(loop.to, loop.to_stride * BLOCKS_AHEAD));
#pragma GCC unroll 4
        for (int i = 0; i < BLOCKS_PER_PREFETCH; i++)
            step(&loop, length, width);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < loop.count; i++)
        step(&loop, length, width);
}

static inline ALWAYS_INLINE void run_for_length(struct loop loop, size_t length)
{
    if (length == 8)
        run(loop, 8, 0);
    else if (length == 4)
        run(loop, 4, 0);
    else if (length == 16)
        run(loop, 16, 0);
    else if (length > 64)
        run(loop, length, 0);
    else if (length > 32)
        run(loop, length, 32);
    else if (length > 16)
        run(loop, length, 16);
    else if (length > 8)
        run(loop, length, 8);
    else if (length > 4)
        run(loop, length, 4);
    else if (length > 1)
        run(loop, length, 2);
    else
        run(loop, 1, 0);
}

void copy_strided(void *to, intptr_t to_stride, const void *from, intptr_t from_stride, size_t length, size_t count)
{
    run_for_length((struct loop){STRIDED, to, from, to_stride, from_stride, NULL, count}, length);
}

void copy_gather(void *packed, const void *base, const int64_t *displacements, size_t length, size_t count)
{
    run_for_length((struct loop){GATHER, packed, base, (intptr_t)length, 0, displacements, count}, length);
}

void copy_scatter(void *base, const int64_t *displacements, const void *packed, size_t length, size_t count)
{
    run_for_length((struct loop){SCATTER, base, packed, 0, (intptr_t)length, displacements, count}, length);
}
