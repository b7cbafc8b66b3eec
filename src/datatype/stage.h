/* Staging: a host image of a device buffer, for code that computes on the bytes. The image is laid out by the same
 * type, so counts and displacements stay as they are. Only the bytes of the type map are ever copied. */
#pragma once

#include "datatype/device.h"

struct stage {
    void *host; /* these two take the place of the buffer and its type */
    struct datatype *type;
    void *device;
    struct datatype *twin; /* retained; null if the buffer is in host memory, and is its own image */
    void *memory;
    size_t mapped; /* 0 if the memory is from malloc */
};

/* Makes room for `count` elements from number `first`, which may be negative. It copies nothing. */
int stage_open(struct stage *stage, const void *base, int64_t first, int64_t count, struct datatype *type);

/* Copy some of those elements to the image, or back. They block. */
int stage_in(const struct stage *stage, int64_t first, int64_t count);
int stage_out(const struct stage *stage, int64_t first, int64_t count);

/* Also for a stage that is zeroed, closed, or has failed to open. */
void stage_close(struct stage *stage);
