/* The pinned pool. Pinning takes milliseconds, so it is done once. Where it fails, copies still work, but block. */
#include "gpu/cuda.h"

#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>

enum { POOL_BYTES = GPU_PIECES * GPU_PIECE_BYTES };

static struct {
    char *memory;
    uint32_t taken; /* a bit for each piece */
    bool cannot_pin;
    struct cuda_context *pinned_in;
    uint64_t epoch;
} pool;

_Static_assert(GPU_PIECES == 32, "`taken` has a bit for each piece");

/* The pinning ends with the context that has done it. */
static bool is_pinned(void)
{
    unsigned type = 0;
    (void)cuda.cuPointerGetAttributes(1, (int[]){CUDA_POINTER_MEMORY_TYPE}, (void *[]){&type}, (uintptr_t)pool.memory);
    return type == CUDA_MEMORY_HOST;
}

static void pin(struct cuda_context *context)
{
    if (cuda_enter(context, &(const char *){NULL}) != CUDA_OK)
        return;
    pool.cannot_pin = CUDA_TRY(cuMemHostRegister, pool.memory, POOL_BYTES, CUDA_REGISTER_PORTABLE) != CUDA_OK;
    if (!pool.cannot_pin) {
        pool.pinned_in = context;
        pool.epoch = context->epoch;
    }
    cuda_leave();
}

void *gpu_take_piece(struct gpu_place *place)
{
    pthread_mutex_lock(&cuda_mutex);
    if (!pool.memory) {
        pool.memory = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pool.memory == MAP_FAILED)
            die_of_memory("staging GPU memory");
        /* Or after a fork, a write would move a page from under the device. */
        madvise(pool.memory, POOL_BYTES, MADV_DONTFORK);
    }
    /* Not under a copy, which may have begun on pageable memory. */
    if (!pool.taken && !pool.cannot_pin && (!pool.pinned_in || !is_pinned()))
        pin(cuda_context_of(place));
    char *piece = NULL;
    if (~pool.taken) {
        int index = __builtin_ctz(~pool.taken);
        pool.taken |= 1U << index;
        piece = pool.memory + (size_t)index * GPU_PIECE_BYTES;
    }
    pthread_mutex_unlock(&cuda_mutex);
    return piece;
}

void gpu_return_piece(void *piece)
{
    pthread_mutex_lock(&cuda_mutex);
    pool.taken &= ~(1U << ((char *)piece - pool.memory) / GPU_PIECE_BYTES);
    pthread_mutex_unlock(&cuda_mutex);
}

void cuda_forget_pool(void)
{
    memset(&pool, 0, sizeof pool);
}

void cuda_stop_pool(void)
{
    if (pool.pinned_in && cuda_reenter(pool.pinned_in, pool.epoch)) {
        (void)CUDA_TRY(cuMemHostUnregister, pool.memory);
        cuda_leave();
    }
    pool.pinned_in = NULL;
    pool.cannot_pin = false;
    if (pool.memory && !pool.taken && !is_pinned()) {
        munmap(pool.memory, POOL_BYTES);
        pool.memory = NULL;
    }
}
