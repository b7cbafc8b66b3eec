/* Host images of device buffers. */
#include "datatype/stage.h"

#include "base/memory.h"
#include "object/error.h"

#include <sys/mman.h>

/* Absolute addresses can lie terabytes apart, so a wide image takes address space, and memory only where it is used. */
enum { LEAST_MAPPED = 32 << 20 };

int stage_open(struct stage *stage, const void *base, int64_t first, int64_t count, struct datatype *type)
{
    *stage = (struct stage){.host = (void *)base, .type = type ? datatype_plain(type) : NULL};
    if (!type || !datatype_is_twin(type) || !count || !type->size)
        return MPI_SUCCESS;
    /* With room for the last element's padding, which a user's op may write, and for the buffer's alignment. */
    struct builder sums = {0};
    int64_t reach = checked_product(&sums, count - 1, type->extent), step = llabs(type->extent);
    int64_t low = checked_sum(&sums, checked_product(&sums, first, type->extent), type->true_lb + min64(0, reach));
    int64_t bytes = checked_sum(&sums, llabs(reach), checked_sum(&sums, max64(type->true_extent, step), CACHE_LINE));
    size_t size = memory_size(sums.overflow ? INT64_MAX : bytes), mapped = size < LEAST_MAPPED ? 0 : size;
    void *memory = mapped ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                          : malloc(size);
    if (mapped ? memory == MAP_FAILED : !memory)
        return fail(MPI_ERR_NO_MEM, "there is no room in host memory for a copy of a GPU buffer that spans %zu bytes",
                    size);
    int64_t slack = (int64_t)(((uintptr_t)displace(base, low) - (uintptr_t)memory) % CACHE_LINE);
    *stage = (struct stage){displace(memory, slack - low), type->plain, (void *)base,
                            object_retain(&type->object),  memory,      mapped};
    return MPI_SUCCESS;
}

/* The second test lets a build without GPUs drop the copying. */
static bool is_staged(const struct stage *stage)
{
    return stage->twin && datatype_is_twin(stage->twin);
}

int stage_in(const struct stage *stage, int64_t first, int64_t count)
{
    if (!is_staged(stage))
        return MPI_SUCCESS;
    int64_t at = first * stage->type->extent;
    return device_copy(displace(stage->host, at), stage->type, displace(stage->device, at), stage->twin,
                       count * stage->type->size);
}

int stage_out(const struct stage *stage, int64_t first, int64_t count)
{
    if (!is_staged(stage))
        return MPI_SUCCESS;
    int64_t at = first * stage->type->extent;
    return device_copy(displace(stage->device, at), stage->twin, displace(stage->host, at), stage->type,
                       count * stage->type->size);
}

void stage_close(struct stage *stage)
{
    if (stage->mapped)
        munmap(stage->memory, stage->mapped);
    else
        free(stage->memory);
    if (stage->twin)
        object_release(&stage->twin->object);
    *stage = (struct stage){0};
}
