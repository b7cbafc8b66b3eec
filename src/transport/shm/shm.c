/* The shared-memory transport: laying out a segment, sending, and waking. */
#include "transport/shm/shm.h"

#include "base/activity.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/job.h"
#include "transport/shm/kernel_copy.h"
#include "transport/shm/shm_cells.h"

#include <sys/mman.h>
#include <sys/socket.h>

enum { PAGE = 4096, WORD_BITS = 32 };

struct shm_segment shm_host;

static size_t bitmap_words(int members)
{
    return (size_t)round_up(members, (int64_t)CACHE_LINE * 8) / WORD_BITS;
}

/* Places the parts of a segment from `base` on, and returns their size. */
static uint64_t lay_out(struct shm_segment *segment, void *base)
{
    int64_t members = segment->members, end = sizeof(struct shm_commons);
    segment->commons = base;
    segment->queues = displace(base, end);
    end += members * (int64_t)sizeof(struct shm_queue);
    segment->room_waiters = displace(base, end);
    end = round_up(end + members * (int64_t)(bitmap_words(segment->members) * sizeof(uint32_t)), PAGE);
    segment->areas = displace(base, end);
    end += segment == &shm_host ? members * SHM_AREA_BYTES : 0;
    segment->cells = displace(base, end);
    return (uint64_t)(end + members * SHM_CELLS_PER_MEMBER * SHM_CELL_STRIDE);
}

uint64_t shm_segment_bytes(struct shm_segment *segment)
{
    return lay_out(segment, NULL);
}

void shm_segment_attach(struct shm_segment *segment, void *memory, int own_member)
{
    segment->bytes = (size_t)lay_out(segment, memory);
    segment->own_member = own_member;
    segment->own = &segment->queues[own_member];
    segment->own->doorbell = doorbell_own_name();
    kernel_copy_allow(segment);
}

void shm_start(void)
{
    struct shm_segment *segment = &shm_host;
    *segment = (struct shm_segment){.members = job.local_size, .socket = -1};
    uint64_t bytes = shm_segment_bytes(segment);
    if (segment->members > UINT16_MAX || bytes > SIZE_MAX / 2)
        die("%d ranks on one host are more than shared memory can serve; use more hosts", segment->members);
    shm_segment_attach(segment, job_map_segment((size_t)bytes), job.local_rank);
    segment->peers = allocate((size_t)segment->members, sizeof *segment->peers);
    for (int member = 0; member < segment->members; member++)
        segment->peers[member] = job_rank_of_local(member);
}

void shm_stop(void)
{
    munmap(shm_host.commons, shm_host.bytes);
    free(shm_host.peers);
    shm_host.own = NULL;
}

/* Small frames let the receiver start while the sender is still copying (row latency 8 KiB), and large ones cost
 * less each (row bandwidth 64 KiB). */
static size_t shm_frame_size(int64_t total)
{
    return job.oversubscribed || total > 32768 ? SHM_CELL_PAYLOAD : total > 16384 ? 8192 : 4096;
}

/* Acquires the owner's reads of the slots that it has freed. */
static uint64_t reread_freed(struct shm_link *link)
{
    link->freed = atomic_load_explicit(&link->queue->freed, memory_order_acquire) & ~(uint64_t)SHM_WAKE_BIT;
    return link->freed;
}

static void *shm_reserve(struct link *link, size_t length)
{
    struct shm_link *shm = &link->shm;
    uint64_t claim = length <= SHM_SLOT_PAYLOAD ? SHM_ONE_SLOT : SHM_ONE_SLOT + SHM_ONE_CELL;
    if (unlikely(transports.is_suspended))
        return NULL;
    while (!shm_claim(shm, claim, &shm->segment->reserved_position)) {
        uint64_t known = shm->freed;
        if (reread_freed(shm) == known)
            return NULL;
    }
    if (length <= SHM_SLOT_PAYLOAD)
        return shm_slot_at(shm->queue, shm->segment->reserved_position)->payload;
    shm->segment->reserved_cell = shm_take_cell(shm->segment);
    return shm_cell(shm->segment, shm->segment->reserved_cell);
}

static void shm_commit(struct link *link, const struct frame_header *header, size_t length)
{
    struct shm_link *shm = &link->shm;
    struct shm_slot *slot = shm_slot_at(shm->queue, shm->segment->reserved_position);
    slot->header = *header;
    if (length > SHM_SLOT_PAYLOAD)
        slot->cell = shm->segment->reserved_cell;
    shm_publish(shm, slot, shm->segment->reserved_position, length);
}

static _Atomic uint32_t *room_waiters_of(const struct shm_segment *segment, int member)
{
    return segment->room_waiters + (size_t)member * bitmap_words(segment->members);
}

/* The link was full at `freed`. If that has not moved, the owner's next publication finds the wake bit. */
static bool shm_watch_room(struct link *link)
{
    struct shm_link *shm = &link->shm;
    _Atomic uint32_t *waiters = room_waiters_of(shm->segment, shm->member);
    atomic_fetch_or(&waiters[shm->own_member / WORD_BITS], 1U << shm->own_member % WORD_BITS);
    return (atomic_fetch_or(&shm->queue->freed, SHM_WAKE_BIT) & ~(uint64_t)SHM_WAKE_BIT) == shm->freed;
}

const struct transport shm_transport = {
    .frame_size = shm_frame_size,
    .reserve = shm_reserve,
    .commit = shm_commit,
    .watch_room = shm_watch_room,
    .read = kernel_copy_read,
};

void shm_link_open(struct link *link, struct shm_segment *segment, int member)
{
    link->transport = &shm_transport;
    link->shm = (struct shm_link){.queue = &segment->queues[member],
                                  .segment = segment,
                                  .member = member,
                                  .own_member = (uint16_t)segment->own_member};
    reread_freed(&link->shm);
}

void shm_publish_freed(struct shm_segment *segment)
{
    segment->published = segment->position;
    if (!(atomic_exchange(&segment->own->freed, segment->position) & SHM_WAKE_BIT))
        return;
    _Atomic uint32_t *waiters = room_waiters_of(segment, segment->own_member);
    for (int first = 0; first < segment->members; first += WORD_BITS)
        for (uint32_t bits = atomic_exchange(&waiters[first / WORD_BITS], 0); bits; bits &= bits - 1)
            shm_wake(segment, first + __builtin_ctz(bits));
}

void shm_consume_cell(struct shm_segment *segment, uint32_t cell)
{
    shm_keep_cell(segment, cell);
    segment->position += SHM_ONE_CELL;
    shm_consume_slot(segment);
    if ((uint16_t)(segment->position - segment->published) >= SHM_CELLS_PER_QUEUE / 4 * SHM_ONE_CELL)
        shm_publish_freed(segment);
}

bool shm_poll(struct shm_segment *segment)
{
    const struct shm_slot *slot = shm_peek(segment);
    if (!slot)
        return false;
    transports.client->receive(segment->peers[slot->sender], &slot->header, shm_payload(segment, slot), slot->length);
    if (slot->length <= SHM_SLOT_PAYLOAD)
        shm_consume_slot(segment);
    else
        shm_consume_cell(segment, slot->cell);
    return true;
}

bool shm_request_ring(struct shm_segment *segment)
{
    uint64_t ticket = atomic_fetch_or(&segment->own->ticket, SHM_WAKE_BIT);
    /* Pairs with the fence before shm_wake: the waker sees the bit, or the caller's next look sees the change. */
    atomic_thread_fence(memory_order_seq_cst);
    return (ticket & ~(uint64_t)SHM_WAKE_BIT) == segment->position;
}

bool shm_announce_sleep(struct shm_segment *segment)
{
    atomic_fetch_add(&segment->commons->sleepers, 1);
    return shm_request_ring(segment);
}

void shm_end_sleep(struct shm_segment *segment)
{
    atomic_fetch_and(&segment->own->ticket, ~(uint64_t)SHM_WAKE_BIT);
    atomic_fetch_sub(&segment->commons->sleepers, 1);
}

void shm_ring(const struct shm_segment *segment, int member)
{
    if (segment->socket < 0) {
        activity.signals_sent++;
        atomic_fetch_add(&segment->queues[member].rings, 1);
        doorbell_ring(&segment->queues[member].doorbell);
    } else /* If it is full, it is ringing already. */
        send(segment->socket, "", 1, MSG_NOSIGNAL);
}

void shm_wake(struct shm_segment *segment, int member)
{
    struct shm_queue *queue = &segment->queues[member];
    if (atomic_load(&queue->ticket) & SHM_WAKE_BIT &&
        atomic_fetch_and(&queue->ticket, ~(uint64_t)SHM_WAKE_BIT) & SHM_WAKE_BIT)
        shm_ring(segment, member);
}
