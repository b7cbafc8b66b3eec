/* Allocation for bookkeeping, where nothing sensible can follow a failure: these end the process with a message.
 * Memory whose size the user chose comes from plain malloc, so that the call can fail with MPI_ERR_NO_MEM. */
#pragma once

#include "base/compiler.h"

#include <stdlib.h>

/* A size for malloc or mmap. On 32 bits it saturates, so that the allocation fails even with a header added. */
static inline size_t memory_size(int64_t bytes)
{
    return (size_t)min64(bytes, PTRDIFF_MAX);
}

/* For when another allocator, such as tsearch, has failed. `what` is a noun, such as "another attribute". */
_Noreturn void die_of_memory(const char *what) COLD;

void *allocate(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *allocate_zeroed(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *allocate_cache_lines(size_t bytes) __attribute__((returns_nonnull, malloc)); /* a multiple of CACHE_LINE */
void *reallocate(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *duplicate(const void *original, size_t count, size_t size) __attribute__((returns_nonnull, malloc));
char *duplicate_text(const char *text) __attribute__((returns_nonnull, malloc));
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull, malloc));

/* Lengthens `*text`, which is allocated, or null for an empty one. */
void append_text(char **text, const char *format, ...) PRINTF_LIKE(2);
