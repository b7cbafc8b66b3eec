/* Copying from a sender's memory through the kernel. On any failure, the caller silently falls back on cells. */
#include "transport/shm/kernel_copy.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/settings.h"
#include "job/job.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { UNTRIED, PROVEN, REFUSED };
enum {
    FIRST_PIECE = 32 << 10,
    LONGEST_PIECE = 1 << 20,
    GRACE_SPINS = 48 /* a microsecond or two, for a sender that is about to wait (row halo 128 KiB) */
};

void kernel_copy_allow(struct shm_segment *segment)
{
    segment->nonce = mix64(job.id.low ^ (uint64_t)job.rank) ^ (uint64_t)clock_nanoseconds();
    segment->own->pid = getpid();
    segment->own->nonce = segment->nonce;
    segment->own->nonce_address = (uintptr_t)&segment->nonce;
}

static bool read_all(pid_t pid, void *to, uint64_t address, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec local = {(char *)to + done, bytes - done};
        struct iovec remote = {(void *)(uintptr_t)(address + done), bytes - done};
        ssize_t copied = process_vm_readv(pid, &local, 1, &remote, 1, 0);
        if (copied <= 0)
            return false;
        done += (size_t)copied;
    }
    return true;
}

static bool is_owner(const struct shm_queue *queue)
{
    uint64_t found;
    return read_all(queue->pid, &found, queue->nonce_address, sizeof found) && found == queue->nonce;
}

/* Two copies through cells, one on each CPU, beat the kernel's one (row halo 128 KiB). The latter is for a sender that
 * is outside MPI. */
static bool is_ready_to_stream(const struct shm_queue *queue)
{
    return atomic_load_explicit(&queue->owner_attends, memory_order_relaxed);
}

size_t kernel_copy_read(struct link *link, void *to, uint64_t address, size_t bytes)
{
    struct shm_link *shm = &link->shm;
    if (shm->member == shm->own_member) {
        memmove(to, (const void *)(uintptr_t)address, bytes);
        return 0;
    }
    if (shm->kernel_copy == UNTRIED)
        shm->kernel_copy = settings.kernel_copy && is_owner(shm->queue) ? PROVEN : REFUSED;
    for (int spins = 0; spins < GRACE_SPINS && !job.oversubscribed && !is_ready_to_stream(shm->queue); spins++)
        cpu_relax();
    for (size_t piece = FIRST_PIECE; bytes && shm->kernel_copy == PROVEN && !is_ready_to_stream(shm->queue);) {
        size_t length = piece > bytes ? bytes : piece;
        if (!read_all(shm->queue->pid, (char *)to + bytes - length, address + bytes - length, length))
            break;
        bytes -= length;
        activity.kernel_copy_bytes += length;
        piece += piece < LONGEST_PIECE ? piece : 0;
    }
    return bytes;
}
