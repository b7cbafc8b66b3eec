/* All that the layers above may do with the host's shared memory directly, where a call through `struct transport`
 * would cost too much. They use no name from transport/shm/; .ci/layers.py checks that. */
#pragma once

#include "base/copy.h"
#include "transport/shm/heap.h"
#include "transport/shm/shm.h"
#include "transport/transport.h"

enum {
    SMALL_FRAME_BYTES = SHM_SLOT_PAYLOAD,
    FRAMES_PER_QUEUE = SHM_SLOTS,
    MEMBER_AREA_BYTES = SHM_AREA_BYTES /* what each process of the host has for collectives */
};

/* Callers use these only through the functions below. */
typedef struct shm_queue shared_queue;
typedef struct shm_slot queued_frame;

/* The peer's queue, or null if the link has another transport. */
static inline ALWAYS_INLINE shared_queue *link_shared_queue(const struct link *link)
{
    return link->shm.queue;
}

/* Reserves a frame of up to SMALL_FRAME_BYTES, unless the queue may be full. Fill it and commit it at once. */
static inline ALWAYS_INLINE bool shared_memory_reserve(struct link *link, uint64_t *position)
{
    return shm_claim(&link->shm, SHM_ONE_SLOT, position);
}

/* Copies the payload, and returns the frame, whose header is still to be written. */
static inline ALWAYS_INLINE queued_frame *shared_memory_fill(shared_queue *queue, uint64_t position,
                                                             const void *payload, size_t length)
{
    struct shm_slot *slot = shm_slot_at(queue, position);
    copy_small(slot->payload, payload, length);
    return slot;
}

static inline ALWAYS_INLINE void shared_memory_commit(struct link *link, queued_frame *frame, uint64_t position,
                                                      size_t length, uint64_t *bytes_sent)
{
    *bytes_sent += length;
    shm_publish(&link->shm, frame, position, length);
}

/* The next frame in this process's queue, or null. */
static inline const queued_frame *shared_memory_peek(void)
{
    return shm_peek(&shm_host);
}

static inline ALWAYS_INLINE const struct frame_header *queued_frame_header(const queued_frame *frame)
{
    return &frame->header;
}

static inline size_t queued_frame_length(const queued_frame *frame)
{
    return frame->length;
}

/* Copies the payload, whose length the caller has read, and removes the frame from the queue. */
static inline ALWAYS_INLINE void queued_frame_consume(const queued_frame *frame, void *to, size_t length)
{
    if (likely(length <= SHM_SLOT_PAYLOAD)) {
        copy_small(to, frame->payload, length);
        shm_consume_slot(&shm_host);
    } else {
        memcpy(to, shm_cell(&shm_host, frame->cell), length);
        shm_consume_cell(&shm_host, frame->cell);
    }
}

/* Gives the next frame to `transport_client`, and says whether there was one. */
static inline bool shared_memory_poll(void)
{
    return shm_poll(&shm_host);
}

/* Changes with each frame that is taken from the queue. */
static inline uint64_t shared_memory_read_position(void)
{
    return shm_host.position;
}

/* With no session open, a process may never empty its queue. Whoever sleeps until there is room looks again. */
static inline void shared_memory_set_deserted(bool is_deserted)
{
    atomic_store(&shm_host.own->has_left, is_deserted);
    shm_publish_freed(&shm_host);
}

static inline bool shared_memory_is_deserted(const struct link *link)
{
    return link->shm.queue && atomic_load(&link->shm.queue->has_left);
}

/* Tells receivers whether this process stays in MPI until its long messages are sent, and so will help to copy them. */
static inline void shared_memory_set_attending(bool attends)
{
    atomic_store_explicit(&shm_host.own->owner_attends, attends, memory_order_relaxed);
}

static inline bool shared_memory_is_attended(int member)
{
    return atomic_load_explicit(&shm_host.queues[member].owner_attends, memory_order_relaxed);
}

/* Whether this process, or another of the host, has heard of the member's death. */
static inline bool shared_memory_is_dead(int member)
{
    return atomic_load(&shm_host.queues[member].is_dead);
}

static inline bool shared_memory_is_mapped(void)
{
    return shm_host.own;
}

/* MEMBER_AREA_BYTES, zero at first, right after the previous member's. `member` comes from transports_shm_member. */
static inline void *shared_memory_area(int member)
{
    return shm_host.areas + (size_t)member * SHM_AREA_BYTES;
}

/* Reads or writes a member's private memory through the kernel. False if that is refused or turned off. */
static inline bool shared_memory_kernel_copy(int member, void *own, uint64_t address, size_t bytes, bool writes)
{
    return shm_kernel_copy(member, own, address, bytes, writes);
}

/* After writing to an area, and then a sequentially consistent fence: wake its readers, unless nobody sleeps. */
static inline bool shared_memory_has_sleepers(void)
{
    return atomic_load_explicit(&shm_host.commons->sleepers, memory_order_relaxed) != 0;
}

static inline void shared_memory_wake(int member)
{
    shm_wake(&shm_host, member);
}

/* Records that this process waits on `cpu`, and says whether another of the host's was the last to wait there. */
static inline bool shared_memory_wait_on_cpu(int cpu)
{
    _Atomic uint16_t *last = &shm_host.commons->last_waiters[(unsigned)cpu % SHM_CPUS];
    uint16_t own = (uint16_t)(shm_host.own_member + 1), seen = atomic_load_explicit(last, memory_order_relaxed);
    if (seen == own)
        return false;
    atomic_store_explicit(last, own, memory_order_relaxed);
    return seen != 0;
}

/* The origin of MPI_Wtime on this host, and whether some process counts from another. */
typedef struct shm_clock host_clock;

static inline host_clock *shared_memory_clock(void)
{
    return &shm_host.commons->clock;
}
