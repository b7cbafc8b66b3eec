/* The channels' segments lie behind the host's in its file, and only a process that uses one maps it. */
#include "transport/channel_queues.h"

#include "base/memory.h"
#include "job/job.h"

#include <sys/mman.h>

enum { LARGEST_PAGE = 64 << 10 };

channel_queues *channel_queues_open(int number)
{
    struct shm_segment shape = {.members = shm_host.members, .peers = shm_host.peers, .socket = -1, .is_channel = true};
    int64_t bytes = (int64_t)shm_segment_bytes(&shape);
    int64_t offset = round_up((int64_t)shm_host.bytes, LARGEST_PAGE) + number * round_up(bytes, LARGEST_PAGE);
    void *memory = job_map_shared(offset, (size_t)bytes);
    if (!memory)
        return NULL;
    /* A line to spare, so that no other thread's data shares the last one. */
    struct shm_segment *segment = allocate(1, sizeof shape + CACHE_LINE);
    *segment = shape;
    shm_segment_attach(segment, memory, shm_host.own_member);
    return segment;
}

void channel_queues_close(channel_queues *queues)
{
    munmap(queues->commons, queues->bytes);
    free(queues);
}

void channel_queues_link(channel_queues *queues, struct link *link, int peer)
{
    link->peer = peer;
    shm_link_open(link, queues, transports_shm_member(peer));
}

bool channel_queues_request_ring(channel_queues *queues)
{
    return shm_request_ring(queues);
}

void channel_queues_cancel_ring(channel_queues *queues)
{
    atomic_fetch_and(&queues->own->ticket, ~(uint64_t)SHM_WAKE_BIT);
}
