/* Further queues in shared memory, one for each process of the host and each channel of the layer above, which polls
 * them itself. A channel's queues form a segment with its own cells, but ring the doorbells of the host's segment.
 *
 * The inline functions touch nothing that belongs to the process, so the channel's lock is enough for them. */
#pragma once

#include "transport/shared_memory.h"

typedef struct shm_segment channel_queues;

enum { LONGEST_CHANNEL_FRAME = SHM_CELL_PAYLOAD };

/* Maps them, or returns null and sets errno. */
channel_queues *channel_queues_open(int number);
void channel_queues_close(channel_queues *queues);

/* `peer` must be a member of the host's segment. */
void channel_queues_link(channel_queues *queues, struct link *link, int peer);

/* Has the next sender ring the doorbell. False if this process's queue holds something, or is about to. */
bool channel_queues_request_ring(channel_queues *queues);
void channel_queues_cancel_ring(channel_queues *queues);

static inline const queued_frame *channel_queues_peek(const channel_queues *queues)
{
    return shm_peek(queues);
}

static inline int channel_queues_sender(const channel_queues *queues, const queued_frame *frame)
{
    return queues->peers[frame->sender];
}

static inline const void *channel_queues_payload(const channel_queues *queues, const queued_frame *frame)
{
    return shm_payload(queues, frame);
}

static inline void channel_queues_consume(channel_queues *queues, const queued_frame *frame)
{
    if (likely(frame->length <= SHM_SLOT_PAYLOAD))
        shm_consume_slot(queues);
    else
        shm_consume_cell(queues, frame->cell);
}

/* The number of the next frame to be read. Any thread may ask whether the frame with some number is there, or
 * the queue needs mending. */
static inline uint32_t channel_queues_read_count(const channel_queues *queues)
{
    return (uint32_t)(queues->position >> SHM_SLOT_SHIFT);
}

static inline bool channel_queues_hold(const channel_queues *queues, uint32_t frame)
{
    uint32_t stamp = atomic_load_explicit(&queues->own->slots[frame % SHM_SLOTS].stamp, memory_order_relaxed);
    return shm_stamp_is_for(stamp, frame) || shm_needs_mending(queues);
}

/* Under the library's lock: skips the frames that dead senders have begun, and says whether there were any. */
static inline bool channel_queues_mend(channel_queues *queues)
{
    return shm_needs_mending(queues) && shm_mend(queues);
}

/* The link's `commit`, except that the caller counts the bytes for base/activity.h. */
static inline void channel_queues_commit(struct link *link, const struct frame_header *header, size_t length)
{
    shm_commit_uncounted(&link->shm, header, length);
}
