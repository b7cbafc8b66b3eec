/* The buffers of every_call, what they should hold, and the record of the functions that have been given them. */
#pragma once

#include "gpu/mirror.h"

enum { MOST_RANKS = 8, MOST_PENDING = 8, SHORT = 5, LONG = 17000 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

/* A buffer has `blocks` blocks of `n` elements, each of which is an int and, if `step` is 2, a gap. */
static struct buffer {
    int *expected;
    struct mirror mirror;
} in, out, exposed;
static int blocks, n, step, serial, next, previous;
static MPI_Datatype type;

/* Element i of a block is first + slope * (serial + i), and so sums of blocks are of this shape too. */
struct line {
    int first, slope;
};

static bool wide, is_on_device;
static enum form form;
static MPI_Request request;
static const char *pending[MOST_PENDING];
static int pending_count;

static void note(const char *name)
{
    CHECK(pending_count < MOST_PENDING, "%s is never verified", pending[0]);
    pending[pending_count++] = name;
}

#define CALL(name, ...) (note("MPI_" #name), CHECK_EQUAL(MPI_##name(__VA_ARGS__), MPI_SUCCESS))
#define EITHER(name, ...) (wide ? CALL(name##_c, __VA_ARGS__) : CALL(name, __VA_ARGS__))

/* An array of counts or displacements, or one number, for either form. */
union numbers {
    int ints[MOST_RANKS];
    MPI_Count counts[MOST_RANKS];
    MPI_Aint aints[MOST_RANKS];
};

static void set_count(union numbers *numbers, int index, int value)
{
    wide ? (numbers->counts[index] = value) : (numbers->ints[index] = value);
}

static int first_count(const union numbers *numbers)
{
    return wide ? (int)numbers->counts[0] : numbers->ints[0];
}

static void *at(struct buffer buffer, int block)
{
    return (int *)buffer.mirror.address + (ptrdiff_t)block * n * step;
}

static struct line sent(int rank, int block)
{
    return (struct line){1000000 * rank + 100000 * block, 1};
}

static struct line exposed_by(int rank)
{
    return (struct line){-1000000 * rank - 7, -3};
}

static struct line plus(struct line left, struct line right)
{
    return (struct line){left.first + right.first, left.slope + right.slope};
}

static struct line sum_below(int end, int block)
{
    return end ? plus(sum_below(end - 1, block), sent(end - 1, block)) : (struct line){0, 0};
}

static int value(struct line line, int index)
{
    return line.first + line.slope * (serial + index);
}

static void expect(struct buffer buffer, int block, struct line line)
{
    for (int i = 0, *place = buffer.expected + (ptrdiff_t)block * n * step; i < n; i++, place += step)
        *place = value(line, i);
}

static void push(struct buffer buffer)
{
    memcpy(buffer.mirror.host, buffer.expected, buffer.mirror.bytes);
    mirror_push(buffer.mirror);
}

static void prepare(void)
{
    serial++;
    for (int block = 0; block < blocks; block++)
        expect(in, block, sent(world_rank, block));
    memset(out.expected, 0xee, out.mirror.bytes);
    expect(exposed, 0, exposed_by(world_rank));
    push(in);
    push(out);
    push(exposed);
}

static void compare(struct buffer buffer, const char *which)
{
    const int *actual = buffer.mirror.host;
    mirror_pull(buffer.mirror);
    if (memcmp(actual, buffer.expected, buffer.mirror.bytes) != 0)
        for (size_t i = 0; i < buffer.mirror.bytes / sizeof(int); i++)
            CHECK(actual[i] == buffer.expected[i],
                  "after %s, int %zu of `%s` is %d, not %d (n %d, step %d, kinds %d %d)", pending[pending_count - 1], i,
                  which, actual[i], buffer.expected[i], n, step, in.mirror.kind, out.mirror.kind);
}

/* Also prepares the next call. */
static void verify(void)
{
    CUcontext current;
    compare(in, "in");
    compare(out, "out");
    compare(exposed, "exposed");
    CU(cuCtxGetCurrent, &current);
    CHECK(current == (wide ? gpu_contexts[1] : NULL), "%s has changed the current context", pending[pending_count - 1]);
    while (pending_count--)
        if (is_on_device && world_rank == 0)
            puts(pending[pending_count]);
    pending_count = 0;
    prepare();
}

static void arrives(struct line line)
{
    expect(out, 0, line);
    verify();
}

static void complete(enum form how)
{
    if (how == PERSISTENT)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (how == PERSISTENT)
        MPI_Request_free(&request);
}
