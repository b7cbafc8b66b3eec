/* Mirrors that hold a pattern of bytes, and the stand-in's counts. */
#pragma once

#include "mirror.h"

static inline uint8_t byte_of(int seed, size_t at)
{
    return (uint8_t)(seed ? (size_t)seed + at + (at >> 8) + (at >> 16) : 0);
}

/* The seed 0 gives zeros. */
static inline struct mirror make(size_t bytes, enum memory_kind kind, int seed)
{
    uint8_t *host = test_allocate(bytes);
    for (size_t at = 0; seed && at < bytes; at++)
        host[at] = byte_of(seed, at);
    return mirror_of(host, bytes, kind);
}

static inline void discard(struct mirror buffer)
{
    mirror_free(buffer);
    free(buffer.host);
}

/* Zeros must follow the first `bytes`. */
static inline void verify(struct mirror buffer, size_t bytes, int seed)
{
    mirror_pull(buffer);
    for (size_t at = 0; at < buffer.bytes; at++)
        CHECK(((uint8_t *)buffer.host)[at] == byte_of(at < bytes ? seed : 0, at), "byte %zu of %zu", at, bytes);
    discard(buffer);
}

static inline long count_of(const char *name)
{
    return is_standin() ? (long)cuda.standin_count(name) : 0;
}

#define CHECK_COUNT(name, before, expected) CHECK_EQUAL(count_of(name) - (before), is_standin() ? (expected) : 0)
