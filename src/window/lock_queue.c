/* The order in which a passive-target lock is granted. */
#include "window/lock_queue.h"

static struct lock_bits *word_of(struct lock_queue *queue, int rank)
{
    return &queue->words[rank / RANKS_PER_WORD];
}

static uint32_t bit_of(int rank)
{
    return 1U << rank % RANKS_PER_WORD;
}

static void forget_pauses(struct lock_queue *queue)
{
    queue->pause = queue->paused_until = queue->open_until = queue->old_holders = 0;
}

static void grant_shared(struct lock_queue *queue, struct grants *grants)
{
    for (int i = 0; i < queue->words_used && queue->shared_waiters; i++) {
        uint32_t bits = atomic_exchange(&queue->words[i].shared, 0);
        queue->words[i].newcomers |= bits;
        for (; bits; bits &= bits - 1) {
            grants->ranks[grants->count++] = i * RANKS_PER_WORD + __builtin_ctz(bits);
            queue->holders++;
            queue->shared_waiters--;
        }
    }
}

static void grant_exclusive(struct lock_queue *queue, struct grants *grants)
{
    int i = queue->last_exclusive / RANKS_PER_WORD;
    uint32_t bits = queue->words[i].exclusive & ~1U << queue->last_exclusive % RANKS_PER_WORD;
    while (!bits) {
        i = (i + 1) % queue->words_used;
        bits = queue->words[i].exclusive;
    }
    int rank = grants->ranks[grants->count++] = queue->last_exclusive = i * RANKS_PER_WORD + __builtin_ctz(bits);
    queue->words[i].exclusive &= ~bit_of(rank);
    queue->exclusive_waiters--;
    queue->holders = HELD_EXCLUSIVELY;
    forget_pauses(queue);
}

static void grant(struct lock_queue *queue, struct grants *grants)
{
    if (queue->holders != HELD_EXCLUSIVELY && !queue->paused_until)
        grant_shared(queue, grants);
    if (!queue->holders && queue->exclusive_waiters)
        grant_exclusive(queue, grants);
}

static void end_pause(struct lock_queue *queue, int64_t now)
{
    queue->paused_until = 0;
    queue->open_until = now + queue->pause;
    queue->old_holders = queue->holders;
    for (int i = 0; i < queue->words_used; i++)
        queue->words[i].newcomers = 0;
}

/* A pause begins with the first shared request that has to wait behind an exclusive one. */
static void on_shared_request(struct lock_queue *queue, int64_t now)
{
    if (queue->paused_until) {
        if (now >= queue->paused_until)
            end_pause(queue, now);
    } else if (!queue->old_holders && now >= queue->open_until) {
        queue->pause = queue->pause ? 2 * queue->pause : FIRST_PAUSE;
        queue->paused_until = now + queue->pause;
    }
}

int64_t lock_queue_request(struct lock_queue *queue, int rank, bool exclusive, int64_t now, struct grants *grants)
{
    queue->words_used = (int)max64(queue->words_used, rank / RANKS_PER_WORD + 1);
    if (exclusive) {
        word_of(queue, rank)->exclusive |= bit_of(rank);
        queue->exclusive_waiters++;
    } else {
        word_of(queue, rank)->shared |= bit_of(rank);
        queue->shared_waiters++;
        if (queue->exclusive_waiters && queue->holders != HELD_EXCLUSIVELY)
            on_shared_request(queue, now);
    }
    grant(queue, grants);
    /* After a restart, the ranks' clocks differ. */
    return !exclusive && queue->paused_until ? min64(queue->paused_until - now, queue->pause) : 0;
}

/* Ends the pause without comparing times, since the waiter may use the clock of another host. */
void lock_queue_insist(struct lock_queue *queue, int rank, int64_t now, struct grants *grants)
{
    if (!queue->paused_until || !(word_of(queue, rank)->shared & bit_of(rank)))
        return;
    end_pause(queue, now);
    grant(queue, grants);
}

void lock_queue_leave(struct lock_queue *queue, int rank, struct grants *grants)
{
    struct lock_bits *word = word_of(queue, rank);
    uint32_t bit = bit_of(rank);
    if (word->shared & bit) {
        word->shared &= ~bit;
        queue->shared_waiters--;
    } else if (word->exclusive & bit) {
        word->exclusive &= ~bit;
        if (--queue->exclusive_waiters == 0)
            forget_pauses(queue);
    } else if (queue->holders == HELD_EXCLUSIVELY) {
        queue->holders = 0;
    } else if (queue->holders) {
        queue->holders--;
        queue->old_holders -= queue->old_holders && !(word->newcomers & bit);
    }
    grant(queue, grants);
}
