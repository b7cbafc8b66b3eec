/* Hints to the compiler, and the few helpers that C lacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define UNUSED __attribute__((unused))
#define COLD __attribute__((cold, noinline))
#define EXPORTED __attribute__((visibility("default")))
/* On a declaration of data: lets other files reach it without the global offset table. */
#define HIDDEN __attribute__((visibility("hidden")))
/* On small state that every wait touches: keeps it on the same pages. Where ranks share a CPU, each switch between
 * them loses the translations of the pages (row "crowded barrier"). */
#define HOT_DATA __attribute__((section("hot_data")))
/* On a function that takes hints from what another thread may be writing. It reads each of them with PEEK. */
#define UNSYNCHRONIZED __attribute__((no_sanitize("thread"), noinline))
#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Two 64-byte lines: x86 prefetches them in pairs, and some ARM cores have lines this long. */
enum { CACHE_LINE = 128 };

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Hides a value from the optimizer, which would otherwise move a rare test of it in front of the common one. */
static inline int opaque(int value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* Tells the compiler that the pointer is not null, so that it drops the callers' checks. */
static inline void *not_null(const void *pointer)
{
    if (!pointer)
        __builtin_unreachable();
    return (void *)pointer;
}

/* Pointer arithmetic that is defined for a null base, which is what MPI_BOTTOM is. */
static inline void *displace(const void *base, int64_t bytes)
{
    return (void *)((uintptr_t)base + (uintptr_t)bytes);
}

/* Spreads every bit of `value` over the result, one to one. */
static inline uint64_t mix64(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static inline void prefetch_for_writing(const void *address)
{
#ifdef __x86_64__ /* where the builtin only reads, unless the whole build is for newer CPUs */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* One turn of a spin loop. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
    __asm__ volatile("yield");
#endif
}
