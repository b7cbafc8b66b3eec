/* The shared-memory transport: laying out a segment, its cells, sending, copying through the kernel, and waking. */
#include "transport/shm/shm.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "job/job.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096, WORD_BITS = 32 };

/* Enough to fill every queue and every member's cache, so a sender that has claimed room always finds one, however many
 * members have died: a cell in a member's hand has just left its cache. */
enum { CELLS_PER_MEMBER = SHM_CELLS_PER_QUEUE + SHM_CELL_CACHE, BATCH = 8 };

/* For copying through the kernel. */
enum { UNTRIED, PROVEN, REFUSED };
enum {
    FIRST_PIECE = 32 << 10,
    LONGEST_PIECE = 128 << 10, /* a sender that comes back waits for the rest of one */
    GRACE_SPINS = 48           /* a microsecond or two, for a sender that is about to wait (row halo 128 KiB) */
};

HOT_DATA struct shm_segment shm_host;

/* A channel's segment has its doorbells, and all else that is of a process, in the host's. */
static struct shm_segment *home_of(struct shm_segment *segment)
{
    return segment->is_channel ? &shm_host : segment;
}

static size_t bitmap_words(int members)
{
    return (size_t)round_up(members, (int64_t)CACHE_LINE * 8) / WORD_BITS;
}

static size_t lanes_per_sender(int members)
{
    return (size_t)round_up(members, CACHE_LINE / sizeof(struct shm_lane));
}

struct shm_lane *shm_lane(const struct shm_segment *segment, int sender, int owner)
{
    return segment->lanes + (size_t)sender * lanes_per_sender(segment->members) + owner;
}

/* Places the parts of a segment from `base` on, and returns their size. */
static uint64_t lay_out(struct shm_segment *segment, void *base)
{
    int64_t members = segment->members, end = sizeof(struct shm_commons);
    segment->commons = base;
    segment->queues = displace(base, end);
    end += members * (int64_t)sizeof(struct shm_queue);
    segment->lanes = displace(base, end);
    end += members * (int64_t)(lanes_per_sender(segment->members) * sizeof(struct shm_lane));
    segment->room_waiters = displace(base, end);
    end = round_up(end + members * (int64_t)(bitmap_words(segment->members) * sizeof(uint32_t)), PAGE);
    segment->areas = displace(base, end);
    end += segment == &shm_host ? members * SHM_AREA_BYTES : 0;
    segment->cells = displace(base, end);
    return (uint64_t)(end + members * CELLS_PER_MEMBER * SHM_CELL_STRIDE);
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
    segment->slots = segment->own->slots;
    segment->own->doorbell = doorbell_own_name();
    segment->nonce = mix64(job.id.low ^ (uint64_t)job.rank) ^ (uint64_t)clock_nanoseconds();
    segment->own->pid = getpid();
    segment->own->nonce = segment->nonce;
    segment->own->nonce_address = (uintptr_t)&segment->nonce;
}

void shm_start(void)
{
    shm_host = (struct shm_segment){.members = job.local_size, .socket = -1};
    uint64_t bytes = shm_segment_bytes(&shm_host);
    if (shm_host.members > UINT16_MAX || bytes > SIZE_MAX / 2)
        die("%d ranks on one host are more than shared memory can serve; use more hosts", shm_host.members);
    if (settings.kernel_copy && settings.transports & TRANSPORT_SHM)
        job_admit_local_ranks();
    shm_segment_attach(&shm_host, job_map_segment((size_t)bytes), job.local_rank);
    shm_host.peers = allocate((size_t)shm_host.members, sizeof *shm_host.peers);
    for (int member = 0; member < shm_host.members; member++)
        shm_host.peers[member] = job_rank_of_local(member);
}

void shm_stop(void)
{
    transports.sockets -= shm_needs_mending(&shm_host);
    shm_host.deaths_mended = shm_host.deaths;
    munmap(shm_host.commons, shm_host.bytes);
    free(shm_host.peers);
    shm_host.own = NULL;
}

/* A cell belongs to whoever read it last, and is that member's first choice for its next send, because its lines are
 * then in that member's cache. Only a surplus goes back to the pool, which is a stack of batches.
 *
 * A batch is written in the first of its cells. The top of the stack is that cell plus one, below a count of changes
 * that tells a batch that came back from one that never left. */
struct batch {
    _Atomic uint32_t below;
    uint32_t cells[BATCH];
};

static struct batch *batch_in(const struct shm_segment *segment, uint32_t cell)
{
    return (struct batch *)(void *)shm_cell(segment, cell);
}

static uint64_t next_top(uint64_t top, uint32_t entry)
{
    return ((top >> 32) + 1) << 32 | entry;
}

static bool take_spare_batch(struct shm_segment *segment)
{
    /* Acquires what trim_cell_cache released. */
    uint64_t top = atomic_load_explicit(&segment->commons->spare_cells, memory_order_acquire);
    while ((uint32_t)top) {
        struct batch *batch = batch_in(segment, (uint32_t)top - 1);
        uint64_t below = next_top(top, atomic_load_explicit(&batch->below, memory_order_relaxed));
        if (atomic_compare_exchange_weak(&segment->commons->spare_cells, &top, below)) {
            memcpy(segment->cached_cells, batch->cells, sizeof batch->cells);
            return true;
        }
    }
    return false;
}

static bool take_new_batch(struct shm_segment *segment)
{
    uint32_t first = atomic_load_explicit(&segment->commons->cells_used, memory_order_relaxed);
    if (first == (uint32_t)segment->members * CELLS_PER_MEMBER ||
        !atomic_compare_exchange_weak(&segment->commons->cells_used, &first, first + BATCH))
        return false;
    for (uint32_t i = 0; i < BATCH; i++)
        segment->cached_cells[i] = first + BATCH - 1 - i;
    return true;
}

static uint32_t take_cell(struct shm_segment *segment)
{
    if (segment->cached_cell_count == 0) {
        while (!take_spare_batch(segment) && !take_new_batch(segment))
            cpu_relax();
        segment->cached_cell_count = BATCH;
    }
    return segment->cached_cells[--segment->cached_cell_count];
}

static void trim_cell_cache(struct shm_segment *segment)
{
    uint32_t first = segment->cached_cells[0];
    struct batch *batch = batch_in(segment, first);
    memcpy(batch->cells, segment->cached_cells, sizeof batch->cells);
    segment->cached_cell_count -= BATCH;
    memmove(segment->cached_cells, segment->cached_cells + BATCH,
            segment->cached_cell_count * sizeof *segment->cached_cells);

    uint64_t top = atomic_load_explicit(&segment->commons->spare_cells, memory_order_relaxed);
    do
        atomic_store_explicit(&batch->below, (uint32_t)top, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&segment->commons->spare_cells, &top, next_top(top, first + 1)));
}

/* Small frames let the receiver start while the sender is still copying (row latency 8 KiB), and large ones cost
 * less each (row bandwidth 64 KiB). */
static size_t shm_frame_size(int64_t total)
{
    return job.oversubscribed || total > 32768 ? SHM_CELL_PAYLOAD : total >= 16384 ? 8192 : 4096;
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
    shm->segment->reserved_cell = take_cell(shm->segment);
    return shm_cell(shm->segment, shm->segment->reserved_cell);
}

static void shm_commit(struct link *link, const struct frame_header *header, size_t length)
{
    activity.shm_bytes_sent += length;
    shm_commit_uncounted(&link->shm, header, length);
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

static bool copy_all(pid_t pid, void *own, uint64_t address, size_t bytes, bool writes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec local = {(char *)own + done, bytes - done};
        struct iovec remote = {(void *)(uintptr_t)(address + done), bytes - done};
        ssize_t copied = (writes ? process_vm_writev : process_vm_readv)(pid, &local, 1, &remote, 1, 0);
        if (copied <= 0)
            return false;
        done += (size_t)copied;
    }
    return true;
}

static bool read_all(pid_t pid, void *to, uint64_t address, size_t bytes)
{
    return copy_all(pid, to, address, bytes, false);
}

static bool is_owner(const struct shm_queue *queue)
{
    uint64_t found;
    return read_all(queue->pid, &found, queue->nonce_address, sizeof found) && found == queue->nonce;
}

/* Where a job outlives its ranks, the pid may have passed to another process since it was proved. */
static bool has_lost_owner(const struct shm_queue *queue)
{
    return settings.fault_tolerance && !is_owner(queue);
}

bool shm_kernel_copy(int member, void *own, uint64_t address, size_t bytes, bool writes)
{
    const struct shm_queue *queue = &shm_host.queues[member];
    if (!settings.kernel_copy || !is_owner(queue) || !copy_all(queue->pid, own, address, bytes, writes) ||
        (!writes && has_lost_owner(queue)))
        return false;
    activity.kernel_copy_bytes += bytes;
    return true;
}

/* Two copies through cells, one on each CPU, beat the kernel's one (row halo 128 KiB). The latter is for a sender that
 * is outside MPI. */
static bool is_ready_to_stream(const struct shm_link *link)
{
    const struct shm_queue *queue = &home_of(link->segment)->queues[link->member];
    return atomic_load_explicit(&queue->owner_attends, memory_order_relaxed);
}

/* On any failure, the caller silently falls back on cells. */
static size_t kernel_copy_read(struct link *link, void *to, uint64_t address, size_t bytes)
{
    struct shm_link *shm = &link->shm;
    if (shm->member == shm->own_member) {
        memmove(to, (const void *)(uintptr_t)address, bytes);
        return 0;
    }
    if (shm->kernel_copy == UNTRIED)
        shm->kernel_copy = settings.kernel_copy && is_owner(shm->queue) ? PROVEN : REFUSED;
    for (int spins = 0; spins < GRACE_SPINS && !job.oversubscribed && !is_ready_to_stream(shm); spins++)
        cpu_relax();
    size_t all = bytes;
    for (size_t piece = FIRST_PIECE; bytes && shm->kernel_copy == PROVEN && !is_ready_to_stream(shm);) {
        size_t length = piece > bytes ? bytes : piece;
        if (!read_all(shm->queue->pid, (char *)to + bytes - length, address + bytes - length, length))
            break;
        bytes -= length;
        activity.kernel_copy_bytes += length;
        piece += piece < LONGEST_PIECE ? piece : 0;
    }
    return bytes < all && has_lost_owner(shm->queue) ? all : bytes;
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
                                  .lane = shm_lane(segment, segment->own_member, member),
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
            shm_wake(home_of(segment), first + __builtin_ctz(bits));
}

void shm_consume_cell(struct shm_segment *segment, uint32_t cell)
{
    if (segment->cached_cell_count == SHM_CELL_CACHE)
        trim_cell_cache(segment);
    segment->cached_cells[segment->cached_cell_count++] = cell;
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
    if (slot->length > SHM_CELL_PAYLOAD / 8) /* the next part's slot comes in during the copy */
        __builtin_prefetch(shm_slot_at(segment->own, segment->position + SHM_ONE_SLOT));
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
    /* A death between these two leaves the count too high, which costs only time. */
    atomic_fetch_add(&segment->commons->sleepers, 1);
    atomic_store_explicit(&segment->own->is_among_sleepers, true, memory_order_release);
    return shm_request_ring(segment);
}

void shm_end_sleep(struct shm_segment *segment)
{
    atomic_fetch_and(&segment->own->ticket, ~(uint64_t)SHM_WAKE_BIT);
    atomic_store_explicit(&segment->own->is_among_sleepers, false, memory_order_relaxed);
    atomic_fetch_sub(&segment->commons->sleepers, 1);
}

void shm_ring(struct shm_segment *segment, int member)
{
    if (segment->socket < 0) {
        /* Threads in different channels ring at the same time. */
        static pthread_mutex_t ringing = PTHREAD_MUTEX_INITIALIZER;
        struct shm_queue *queue = &home_of(segment)->queues[member];
        pthread_mutex_lock(&ringing);
        activity.signals_sent++;
        atomic_fetch_add(&queue->rings, 1);
        doorbell_ring(&queue->doorbell);
        pthread_mutex_unlock(&ringing);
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
