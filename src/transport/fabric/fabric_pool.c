/* Buffers for packets, in two sizes. They come in slabs, each registered once and kept to the end. */
#include "base/memory.h"
#include "transport/fabric/fabric_link.h"

#include <errno.h>
#include <unistd.h>

enum { SMALL_PACKET_BYTES = 256, SMALL_PER_SLAB = 256, LARGE_PER_SLAB = 16 };

struct slab {
    struct slab *next;
    void *bytes;
    struct fid_mr *region;
    struct fabric_operation operations[];
};

/* A slab has its pages to itself, since verbs may keep registered pages from a forked child. */
static int grow(struct pool *pool)
{
    size_t page = (size_t)getpagesize(), length = (pool->capacity * pool->per_slab + page - 1) / page * page;
    struct fid_mr *region;
    char *bytes = aligned_alloc(page, length);
    int error = bytes ? region_open_local(bytes, length, FI_SEND | FI_RECV, &region) : -ENOMEM;
    if (error) {
        free(bytes);
        return error;
    }
    struct slab *slab = allocate(1, sizeof *slab + pool->per_slab * sizeof(struct fabric_operation));
    *slab = (struct slab){fabric_state.slabs, bytes, region};
    fabric_state.slabs = slab;
    for (size_t i = 0; i < pool->per_slab; i++) {
        slab->operations[i] =
            (struct fabric_operation){.pool = pool, .region = region, .bytes = bytes + i * pool->capacity};
        list_append(&pool->free, &slab->operations[i].link);
    }
    return 0;
}

/* Enough for the receives and for some sends, so that a later refusal only delays. */
int pools_open(void)
{
    fabric_state.small = (struct pool){SMALL_PACKET_BYTES, SMALL_PER_SLAB, LIST_EMPTY(fabric_state.small.free)};
    fabric_state.large = (struct pool){FABRIC_PACKET_BYTES, LARGE_PER_SLAB, LIST_EMPTY(fabric_state.large.free)};
    int error = grow(&fabric_state.small);
    for (int count = 0; count <= FABRIC_RECEIVES && !error; count += LARGE_PER_SLAB)
        error = grow(&fabric_state.large);
    return error;
}

void pools_close(void)
{
    while (fabric_state.slabs) {
        struct slab *slab = fabric_state.slabs;
        fabric_state.slabs = slab->next;
        region_close(slab->region);
        free(slab->bytes);
        free(slab);
    }
}

struct fabric_operation *operation_take(size_t bytes)
{
    struct pool *pool = bytes <= fabric_state.small.capacity ? &fabric_state.small : &fabric_state.large;
    if (list_is_empty(&pool->free) && grow(pool) != 0)
        return NULL;
    struct list *latest = pool->free.previous;
    list_remove(latest);
    return CONTAINER_OF(latest, struct fabric_operation, link);
}

size_t operation_capacity(const struct fabric_operation *operation)
{
    return operation->pool ? operation->pool->capacity : 0;
}

void operation_free(struct fabric_operation *operation)
{
    if (operation->pool) {
        list_append(&operation->pool->free, &operation->link);
        return;
    }
    region_close(operation->region);
    free(operation);
}
