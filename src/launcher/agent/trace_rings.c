/* Passes the ranks' records on to the root. */
#include "launcher/agent/trace_rings.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/shared_file.h"
#include "job/trace_records.h"
#include "launcher/agent/root_clock.h"
#include "launcher/wire/loop.h"

#include <sys/mman.h>

/* A busy rank calls for the agent sooner. This is how much is lost with a host, or if mpiexec has to end at once. */
enum { PERIOD_MS = 100 };

static struct channel *root;
static const struct local_ranks *locals;
static struct ring_reader {
    bool is_in_use;
    int64_t offset; /* of the clock, as last sent */
} * readers;
static char *rings;
static int file = -1, next_rank;
static int64_t credit = TRACE_RING_BYTES; /* It is overdrawn by at most a ring, or by those of ranks that end. */

static struct trace_ring *ring_of(int local_rank)
{
    return (struct trace_ring *)(void *)(rings + (size_t)local_rank * TRACE_MAPPING_BYTES);
}

static void send_bytes(int local_rank, const uint8_t *start, const uint8_t *end, bool is_last)
{
    credit -= end - start;
    if (end > start)
        channel_send(root, (struct control_message){CONTROL_TRACE, locals->ranks[local_rank], is_last,
                                                    (const char *)start, .length = (size_t)(end - start)});
}

static void send_offset(int local_rank)
{
    uint8_t record[TRACE_RECORD_MAX];
    int64_t offset = readers[local_rank].offset = root_clock_offset();
    send_bytes(local_rank, record, trace_put(record, TRACE_CLOCK, TRACE_FIELDS(offset)), false);
}

static void drain(int local_rank)
{
    struct trace_ring *ring = ring_of(local_rank);
    uint32_t head = atomic_load_explicit(&ring->head, memory_order_acquire), tail = ring->tail;
    if (head == tail)
        return;
    if (readers[local_rank].offset != root_clock_offset())
        send_offset(local_rank);
    int64_t start = tail % TRACE_RING_BYTES, end = start + min64(head - tail, TRACE_RING_BYTES);
    send_bytes(local_rank, ring->bytes + start, ring->bytes + min64(end, TRACE_RING_BYTES), false);
    send_bytes(local_rank, ring->bytes, ring->bytes + max64(end - TRACE_RING_BYTES, 0), false);
    atomic_store_explicit(&ring->tail, head, memory_order_release);
}

void trace_rings_drain(void)
{
    for (int i = 0; rings && i < locals->count && credit > 0; i++, next_rank = (next_rank + 1) % locals->count)
        if (readers[next_rank].is_in_use)
            drain(next_rank);
}

void trace_rings_add_credit(int bytes)
{
    bool was_held_up = credit <= 0;
    credit += bytes;
    if (was_held_up)
        trace_rings_drain();
}

void trace_rings_finish(int local_rank)
{
    if (!rings || !readers[local_rank].is_in_use)
        return;
    readers[local_rank].is_in_use = false;
    drain(local_rank);
    uint8_t record[TRACE_RECORD_MAX];
    struct trace_poll_row *rows = ring_of(local_rank)->rows;
    for (struct trace_poll_row *row = rows; row < rows + TRACE_POLL_ROWS; row++)
        for (struct trace_polls *polls = row->polls; polls < row->polls + TRACE_POLL_FUNCTIONS && polls->count;
             polls++) {
            send_bytes(local_rank, record, trace_put(record, TRACE_POLLS, TRACE_POLL_FIELDS(row->thread, polls)),
                       false);
            polls->count = 0;
        }
    send_bytes(local_rank, record, trace_put(record, TRACE_END, TRACE_FIELDS(clock_nanoseconds())), true);
}

int trace_rings_join(int local_rank)
{
    if (!rings)
        return -1;
    readers[local_rank].is_in_use = true;
    send_offset(local_rank); /* The root now knows that this rank has a timeline, also if the host is lost. */
    return file;
}

static void on_period(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    trace_rings_drain();
}

void trace_rings_open(struct channel *channel, const struct launch *launch, const struct local_ranks *ranks)
{
    if (!launch->is_traced)
        return;
    root = channel;
    locals = ranks;
    readers = allocate_zeroed((size_t)ranks->count, sizeof *readers);
    size_t bytes = memory_size((int64_t)ranks->count * TRACE_MAPPING_BYTES);
    file = or_die(shared_file_of_size("tutti-trace", bytes), "make shared memory for --trace");
    rings = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    or_die(rings == MAP_FAILED ? -1 : 0, "map shared memory for --trace");
    loop_set_timer(event_new(loop, -1, EV_PERSIST, on_period, NULL), PERIOD_MS);
}
