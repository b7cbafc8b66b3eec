/* What a rank records for mpiexec --trace: a stream of bytes, which it writes to a ring in shared memory. Its agent
 * passes them on, and the root replays them when the job has ended. The ring outlives the rank, so a crash loses
 * nothing, and a rank waits while its ring is full.
 *
 * A record is its kind and then its fields, seven bits to a byte. A call is an ENTER, the records that describe it,
 * and an EXIT. A `step` is the time since the last record that had one. Times are nanoseconds of the agent's clock. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

enum trace_kind {
    TRACE_START, /* time: a program starts MPI. It numbers its threads and functions from 0 */
    TRACE_END,   /* time: from the agent, when that has ended */
    TRACE_CLOCK, /* from the agent: what to add from now on to get the root's time */

    TRACE_THREAD,        /* number: the thread of what follows */
    TRACE_THREAD_NAME,   /* a text: its length as a field, and its bytes */
    TRACE_FUNCTION_NAME, /* the text for the next number */
    TRACE_COMM,          /* slot, context, name: the communicator that a slot now stands for */

    TRACE_ENTER,      /* step, function */
    TRACE_ENTER_VAIN, /* the same for one of the first polls in a row that find nothing */
    TRACE_POLLS,      /* a trace_polls, after its thread: the further ones */
    TRACE_EXIT,       /* step */
    TRACE_ERROR,      /* its class */
    TRACE_ARGUMENTS,  /* slot, rank, root, tag, bytes */

    /* slot, rank in the communicator, rank in the job, tag, bytes. Sends and posts are numbered together. */
    TRACE_SEND,
    TRACE_POST,
    TRACE_RECEIVED,  /* then how far back its post is */
    TRACE_UNSEEN,    /* the same for a receive that was freed; it is part of no call */
    TRACE_WITHDRAWN, /* how far back the send or post is that has failed or was cancelled */
    TRACE_KINDS
};

/* In place of a slot, a rank, a tag or a size. */
enum { TRACE_ANY = -1, TRACE_NOBODY = -2, TRACE_ABSENT = -3 };

enum {
    TRACE_FIELDS_MAX = 6,
    TRACE_TEXT_MAX = 255,
    TRACE_RECORD_MAX = 1 + 10 * TRACE_FIELDS_MAX + TRACE_TEXT_MAX,
    TRACE_COMM_SLOTS = 64,
    TRACE_SINGLE_POLLS = 8, /* a longer run is one event */
    TRACE_POLL_ROWS = 64,
    TRACE_POLL_FUNCTIONS = 6,
    TRACE_RING_BYTES = 1 << 20, /* a busy rank fills it in about 10 ms, which is a few time slices */
    TRACE_MAPPING_BYTES = TRACE_RING_BYTES + (64 << 10) /* whole pages of any size */
};

struct trace_polls {
    int64_t function, count, time_inside, ended_at;
};

/* Polls that have been counted and have no record yet. Threads share a row by their number. */
struct trace_poll_row {
    int64_t thread;
    struct trace_polls polls[TRACE_POLL_FUNCTIONS]; /* up to the first with no count */
};

struct trace_ring {
    /* Counts of bytes. Each is stored with release after its side has done with them; `head` is at a record's end. */
    _Alignas(CACHE_LINE) _Atomic uint32_t head;
    _Alignas(CACHE_LINE) _Atomic uint32_t tail;
    _Alignas(CACHE_LINE) uint8_t bytes[TRACE_RING_BYTES + TRACE_RECORD_MAX]; /* a record is written before it wraps */
    _Alignas(CACHE_LINE) struct trace_poll_row rows[TRACE_POLL_ROWS];
};

_Static_assert(sizeof(struct trace_ring) <= TRACE_MAPPING_BYTES, "the ring fits its mapping");

/* Small negative numbers are short too. */
static inline uint64_t trace_field_bits(int64_t field)
{
    return (uint64_t)field << 1 ^ (uint64_t)(field >> 63);
}

static inline uint8_t *trace_put_field(uint8_t *at, int64_t field)
{
    uint64_t bits = trace_field_bits(field);
    for (; unlikely(bits >= 0x80); bits >>= 7)
        *at++ = (uint8_t)(bits | 0x80);
    *at++ = (uint8_t)bits;
    return at;
}

/* The same in two bytes or more, since a branch on whether one would do is unpredictable. */
static inline uint8_t *trace_put_step(uint8_t *at, int64_t step)
{
    uint64_t bits = trace_field_bits(step);
    do
        *at++ = (uint8_t)(bits | 0x80);
    while (unlikely((bits >>= 7) >= 0x80));
    *at++ = (uint8_t)bits;
    return at;
}

static inline uint8_t *trace_put(uint8_t *at, enum trace_kind kind, const int64_t *fields, size_t count)
{
    *at++ = (uint8_t)kind;
    for (size_t i = 0; i < count; i++)
        at = trace_put_field(at, fields[i]);
    return at;
}

/* The last two arguments of trace_put. */
#define TRACE_FIELDS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define TRACE_POLL_FIELDS(thread, polls) \
    TRACE_FIELDS(thread, (polls)->function, (polls)->count, (polls)->time_inside, (polls)->ended_at)
