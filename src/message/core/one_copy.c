/* A buffer that a peer has copied is in that peer's cache, so its lines cross between the CPUs twice. Those of a cell
 * cross once. One copy therefore wins between near CPUs, and takes twice as long between far ones. A virtual machine
 * does not tell which these are, so the copies are timed. */
#include "message/core/one_copy.h"

#include "base/clock.h"
#include "job/job.h"

enum {
    LEAST_BYTES_PER_NANOSECOND = 14, /* 30 within an L3 cache, 10 between two (row "halo in allocated memory") */
    SLOW_COPIES_LIMIT = 4,           /* in a row; the first ones from a buffer also fault it in */
    MESSAGES_TO_SKIP = 128,          /* so that trying again costs a few percent */
    OUTGROWS_CACHES = 8 << 20
};

uint64_t one_copy_offer(const struct peer *peer, const void *bytes, int64_t length)
{
    uint64_t key = length > EAGER_LIMIT ? shared_heap_key(bytes, (size_t)length) : 0;
    return key && transports_shm_member(peer->link.peer) >= 0 ? key : 0;
}

void *one_copy_accept(struct peer *peer, uint64_t key, int64_t length)
{
    if (!key)
        return NULL;
    if (peer->one_copies_to_skip && length < OUTGROWS_CACHES) {
        peer->one_copies_to_skip--;
        return NULL;
    }
    return shared_heap_reach(transports_shm_member(peer->link.peer), key, (size_t)length);
}

/* Ranks that share CPUs gain most from needing fewer turns. */
void one_copy_record(struct peer *peer, int64_t length, int64_t began)
{
    activity.shared_heap_bytes += (uint64_t)length;
    if (job.oversubscribed || length >= OUTGROWS_CACHES)
        return;
    bool is_slow = (clock_nanoseconds() - began) * LEAST_BYTES_PER_NANOSECOND > length;
    peer->slow_one_copies = is_slow ? peer->slow_one_copies + 1 : 0;
    if (peer->slow_one_copies == SLOW_COPIES_LIMIT) {
        peer->slow_one_copies = 0;
        peer->one_copies_to_skip = MESSAGES_TO_SKIP;
    }
}
