/* What every MPI test uses: start and finish, checks, and seeded random numbers. */
#pragma once

#include <dirent.h>
#include <mpi.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* CHECK(condition, format, ...) fails the test with the message unless the condition holds. */
#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition, __VA_ARGS__))
#define CHECK_EQUAL(actual, expected) \
    check_equal_at(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
/* Errors are fatal until return_errors(), so only calls that should fail need a check. */
#define CHECK_ERROR(call, expected) check_equal_at(__FILE__, __LINE__, #call, class_of_error(call), expected)

static int world_rank, world_size;
static uint64_t random_state;

static inline long number_from_environment(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : 1;
}

__attribute__((format(printf, 4, 5))) static inline _Noreturn void fail_at(const char *file, int line, const char *code,
                                                                           const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%s:%d: rank %d of %d, SEED=%ld SCALE=%ld: %s: %s\n", file, line, world_rank, world_size,
                  number_from_environment("SEED"), number_from_environment("SCALE"), code, message);
    _Exit(1);
}

static inline void check_equal_at(const char *file, int line, const char *code, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(file, line, code, "is %lld, not %lld", (long long)actual, (long long)expected);
}

static inline int class_of_error(int code)
{
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* Initializes MPI, unless the test has done that in a way of its own. */
static inline void test_start(void)
{
    int initialized;
    MPI_Initialized(&initialized);
    if (!initialized)
        MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    random_state = (uint64_t)number_from_environment("SEED");
}

/* Gives the exit status for main. */
static inline int test_finish(void)
{
    return MPI_Finalize() != MPI_SUCCESS;
}

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* Under tests/mpi/checked, a test leaves out its parts that rely on buffering or on a mistake being let pass. */
static inline int is_checked(void)
{
    return getenv("TUTTI_CHECK") != NULL;
}

/* Collective over the world. */
static inline int is_on_one_host(void)
{
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size == world_size;
}

/* A number of rounds, which `make soak` multiplies. With buffers on GPUs, many rounds are cut to a fifth. */
static inline int scaled(int rounds)
{
    if (rounds >= 20 && getenv("TEST_GPU"))
        rounds /= 5;
    return rounds * (int)number_from_environment("SCALE");
}

/* Zeroed memory, never null. */
static inline void *test_allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    CHECK(memory, "no memory for %zu bytes", bytes);
    if (bytes >> 30) /* Faulting it in page by page would take most of the test's time. */
        madvise((void *)((uintptr_t)memory & -(uintptr_t)getpagesize()), bytes, MADV_HUGEPAGE);
    return memory;
}

static inline int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    CHECK(folder, "cannot list %s", path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline void sleep_microseconds(long microseconds)
{
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

/* SplitMix64, on a state of the caller's. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* From 0 to limit - 1. Ranks that make the same calls get the same numbers. */
static inline int random_below(int limit)
{
    return (int)(random_next(&random_state) % (uint64_t)limit);
}
