/* The slow side of a channel's lock. */
#include "base/channel_lock.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"

#include <sched.h>
#include <stdlib.h>

enum {
    WORK_BEFORE_BIAS = 256, /* a revocation costs about as much as this many uses of the spin lock */
    SPINS_BEFORE_YIELD = 64,
    BUSY_NANOSECONDS = 500, /* a thread that takes longer for a message does better to share the spin lock */
    LEAST_SAMPLE = 32,
    SLICE = 2 * MILLISECOND, /* a change of hands costs up to 100 microseconds (row "two threads, one communicator") */
    LATE = SLICE + SLICE / 8,
    OVERDUE = SLICE + SLICE / 4,
    /* Each look at the count of work costs the owner a cache miss. An heir starts with a cold cache. */
    FIRST_LOOK = 4 * MICROSECOND,
    FIRST_LOOK_AT_HEIR = 32 * MICROSECOND,
    LONGEST_LOOK = 128 * MICROSECOND /* long enough to sleep through */
};

static _Atomic(struct seat *) seats;
static pthread_key_t seat_key;
static bool has_seat_key;
static struct channel_lock *lent;

static void vacate(void *seat)
{
    atomic_store(&((struct seat *)seat)->thread, NULL);
}

bool channel_lock_lend(struct channel_lock *self)
{
    if (!has_seat_key)
        has_seat_key = pthread_key_create(&seat_key, vacate) == 0;
    if (has_seat_key && !self->is_lent) {
        self->next_lent = lent;
        lent = self;
        atomic_store_explicit(&self->is_lent, true, memory_order_release);
    }
    return has_seat_key;
}

static struct seat *take_seat(void)
{
    for (struct seat *seat = seats; seat; seat = seat->next)
        if (!seat->thread && atomic_compare_exchange_strong(&seat->thread, &(void *){NULL}, __builtin_thread_pointer()))
            return seat;
    struct seat *seat = allocate_cache_lines(sizeof *seat);
    *seat = (struct seat){.thread = __builtin_thread_pointer(), .next = seats};
    while (!atomic_compare_exchange_weak(&seats, &seat->next, seat))
        continue;
    return seat;
}

static struct seat *own_seat(void)
{
    struct seat *seat = pthread_getspecific(seat_key);
    if (!seat && pthread_setspecific(seat_key, seat = take_seat()) != 0)
        die_of_memory("another thread");
    return seat;
}

/* A handler for a crash inside a call goes on to report it, and must not wait for its own thread. */
static bool is_own(const struct seat *seat)
{
    return seat && atomic_load_explicit(&seat->thread, memory_order_relaxed) == __builtin_thread_pointer();
}

static void relax(unsigned spins)
{
    if (spins < SPINS_BEFORE_YIELD)
        cpu_relax();
    else
        sched_yield();
}

static void hold(struct channel_lock *self, struct seat *own)
{
    for (unsigned spins = 0; atomic_load_explicit(&self->holder, memory_order_relaxed) ||
                             !atomic_compare_exchange_weak(&self->holder, &(struct seat *){NULL}, own);)
        relax(spins++);
}

static void await_exit(const struct channel_lock *self, const struct seat *seat)
{
    for (unsigned spins = 0; seat && !is_own(seat) && atomic_load(&seat->inside) == self;)
        relax(spins++);
}

/* Under the spin lock. Only the owner's handing over can change the bias meanwhile. */
static struct seat *take_bias(struct channel_lock *self)
{
    return atomic_load(&self->biased) ? atomic_exchange(&self->biased, NULL) : NULL;
}

static bool is_busy(unsigned work, int64_t nanoseconds)
{
    return (int64_t)work * BUSY_NANOSECONDS >= nanoseconds;
}

/* A busy thread waits for another busy one's slice to end. Returns whether it must then take the bias by force. */
static bool await_slice(struct channel_lock *self, struct seat *own)
{
    int64_t look = own->has_handed_over ? FIRST_LOOK_AT_HEIR : FIRST_LOOK;
    own->has_handed_over = false;
    if (own->calls - own->sampled_calls < LEAST_SAMPLE)
        return false;
    int64_t began = clock_nanoseconds(), now = began;
    bool waits = is_busy(own->calls - own->sampled_calls, now - own->sampled_at);
    for (; waits && now - began < OVERDUE; look = min64(2 * look, LONGEST_LOOK)) {
        unsigned work = self->work;
        int64_t start = now;
        if (now - self->biased_at >= SLICE && !self->heir)
            self->heir = own;
        if (look == LONGEST_LOOK && self->heir != own)
            nanosleep(&(struct timespec){.tv_nsec = LONGEST_LOOK}, NULL);
        while ((waits = self->is_lent && self->biased != own) && (now = clock_nanoseconds()) - start < look)
            cpu_relax();
        waits = waits && is_busy(self->work - work, now - start);
    }
    if (self->heir == own)
        self->heir = NULL;
    own->sampled_calls = own->calls;
    own->sampled_at = now;
    return waits;
}

struct seat *channel_lock_enter(struct channel_lock *self)
{
    struct seat *own = channel_lock_use_bias(self);
    if (own || !self->is_lent)
        return own;
    own = own_seat();
    if (own->inside || self->holder == own)
        return NULL;
    bool is_owed_bias = (self->biased || self->holder) && await_slice(self, own);
    hold(self, own);
    if (!self->is_lent) {
        atomic_store_explicit(&self->holder, NULL, memory_order_release);
        return NULL;
    }
    struct seat *owner = take_bias(self);
    if (owner && owner != own) {
        lock_fence_all_threads();
        await_exit(self, owner);
    }
    if (owner || self->occupant != own)
        self->work_of_others = self->work;
    self->occupant = own;
    /* A thread that has pushed in gets no slice: the receives that it has kept another from ending would slow it. */
    if (owner == own || is_owed_bias || self->work - self->work_of_others >= WORK_BEFORE_BIAS) {
        self->biased_at = owner == own || is_owed_bias ? clock_nanoseconds() : 0;
        self->biased = own;
    }
    return own;
}

void channel_lock_leave(struct channel_lock *self, struct seat *seat, enum handover handover)
{
    if (!atomic_load_explicit(&seat->inside, memory_order_relaxed)) {
        atomic_store_explicit(&self->holder, NULL, memory_order_release);
        return;
    }
    struct seat *heir = handover == HANDOVER_NEVER ? NULL : self->heir;
    if (heir && (handover == HANDOVER_IF_DUE || clock_nanoseconds() - self->biased_at >= LATE)) {
        seat->has_handed_over = true;
        self->heir = NULL;
        self->biased_at = clock_nanoseconds();
        atomic_compare_exchange_strong(&self->biased, &(struct seat *){seat}, heir);
    }
    channel_lock_release_bias(seat);
}

void channel_locks_recall(void)
{
    static struct seat library;
    bool needs_fence = false;
    for (struct channel_lock *self = lent; self; self = self->next_lent) {
        atomic_store_explicit(&self->is_lent, false, memory_order_relaxed);
        if (!is_own(self->holder))
            hold(self, &library);
        self->recalled_owner = take_bias(self);
        needs_fence |= self->recalled_owner && !is_own(self->recalled_owner);
        atomic_store_explicit(&self->holder, NULL, memory_order_release);
    }
    if (needs_fence)
        lock_fence_all_threads();
    for (; lent; lent = lent->next_lent) {
        await_exit(lent, lent->recalled_owner);
        lent->work_of_others = lent->work;
    }
}
