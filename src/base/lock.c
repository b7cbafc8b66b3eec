/* The slow side of the library's lock. */
#include "base/lock.h"

#include "base/call.h"
#include "base/diagnostic.h"
#include "base/reason.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A revocation costs about as much as this many uses of the mutex. */
enum { TURNS_BEFORE_BIAS_RETURNS = 1000 };

HOT_DATA struct lock lock;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(void *) holder; /* of the mutex */
static unsigned reentries;
static atomic_int contenders;
static uint64_t turns_alone, turns_before_displacement;
static unsigned watchers;
static void (*watcher)(void);
static bool diverts_calls;
static atomic_bool lends_nothing;
static void (*recall_loans)(void); /* null while nothing is lent */

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void lock_expect_threads(void)
{
    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void lock_fence_all_threads(void)
{
    /* Registering can take 20 ms, so only a process that calls MPI from several threads does it. */
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
        lock_expect_threads();
        if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
            die("a second thread has called MPI, and membarrier, which the kernel had offered, failed: %s. Allow that "
                "system call in the sandbox, or forbid it before the program starts",
                reason_of(errno));
    }
}

static void revoke_bias(void)
{
    atomic_store(&lock.revoked, true);
    lock_fence_all_threads();
    while (atomic_load_explicit(&lock.biased_inside, memory_order_acquire))
        sched_yield();
}

/* When only the program is built with ThreadSanitizer, the sanitizer sees this library's memcpy and its mutex, but not
 * its atomics. It would then report races between the biased thread and the others. */
static bool must_use_mutex(void)
{
#ifdef __SANITIZE_THREAD__
    return false;
#else
    extern void __tsan_init(void) __attribute__((weak, visibility("default"))); // NOLINT: the name is the sanitizer's
    return __tsan_init;
#endif
}

static bool has_membarrier(void)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED;
}

bool lock_admits_threads(void)
{
    return atomic_load(&lock.biased) == &lock || has_membarrier();
}

/* A program with one thread may make local calls in a forked child, and knows nothing of the library's threads. To take
 * the lock for the fork instead would hang a signal handler that forks. */
static void forget_other_threads(void)
{
    contenders = 0;
    if (holder == __builtin_thread_pointer())
        return;
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    holder = NULL;
    lock.held_by_mutex = false;
    lock.leaves_slowly = diverts_calls;
}

static void take_first_turn(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
    bool can_revoke = has_membarrier() && !must_use_mutex();
    atomic_store(&lock.revoked, !can_revoke);
    atomic_store(&lock.biased, can_revoke ? __builtin_thread_pointer() : (void *)&lock);
    atomic_store(&lock.enters_quickly, atomic_load(&lock.biased));
}

/* False if this thread has it already: a handler for a crash inside a call goes on to report it. */
static bool take_mutex(void)
{
    if (pthread_mutex_trylock(&mutex) != 0) {
        if (atomic_load_explicit(&holder, memory_order_relaxed) == __builtin_thread_pointer())
            return false;
        atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
        pthread_mutex_lock(&mutex);
        atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
    }
    atomic_store_explicit(&holder, __builtin_thread_pointer(), memory_order_relaxed);
    return true;
}

static void drop_mutex(void)
{
    atomic_store_explicit(&holder, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&mutex);
}

static void displace_first_thread(void)
{
    bool is_revoked = atomic_load_explicit(&lock.revoked, memory_order_relaxed);
    turns_before_displacement = is_revoked ? turns_alone : TURNS_BEFORE_BIAS_RETURNS;
    turns_alone = 0;
    if (!is_revoked)
        revoke_bias();
}

void lock_discount_turn(void)
{
    turns_alone = turns_before_displacement;
}

void lock_acquire_mutex(void)
{
    if (!take_mutex()) {
        reentries++;
        return;
    }
    if (recall_loans)
        recall_loans();
    recall_loans = NULL;
    if (!atomic_load_explicit(&lock.biased, memory_order_relaxed))
        take_first_turn();
    else if (!lock_is_first_thread())
        displace_first_thread();
    else if (!watchers && ++turns_alone >= TURNS_BEFORE_BIAS_RETURNS)
        atomic_store_explicit(&lock.revoked, false, memory_order_relaxed);
    lock.held_by_mutex = lock.leaves_slowly = true;
}

bool lock_lend(bool (*lend)(void *subject), void *subject, void (*recall)(void))
{
    void *quick = atomic_load_explicit(&lock.enters_quickly, memory_order_relaxed);
    if (!quick || quick == &lock || lends_nothing || !take_mutex())
        return false;
    if (!lock_is_first_thread())
        displace_first_thread();
    /* A thread that enters by the bias recalls nothing. */
    bool has_lent = atomic_load_explicit(&lock.revoked, memory_order_relaxed) && !lends_nothing && lend(subject);
    if (has_lent)
        recall_loans = recall;
    drop_mutex();
    return has_lent;
}

void lock_stop_lending(void)
{
    lends_nothing = true;
}

void lock_release_mutex(void)
{
    if (unlikely(reentries)) {
        reentries--;
        return;
    }
    if (watchers)
        watcher();
    lock.held_by_mutex = false;
    lock.leaves_slowly = diverts_calls;
    drop_mutex();
}

void lock_enter_slowly(const char *call)
{
    lock_acquire();
    if (diverts_calls)
        call_begin_named(call);
}

void lock_leave_slowly(void)
{
    if (diverts_calls)
        call_finish(0);
    lock_release();
}

void lock_divert_calls(void)
{
    diverts_calls = lock.leaves_slowly = true;
    atomic_store(&lock.enters_quickly, NULL);
}

bool lock_is_wanted(void)
{
    if (!lock.held_by_mutex)
        return atomic_load_explicit(&lock.revoked, memory_order_relaxed);
    return atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
}

bool lock_seems_held(void)
{
    return atomic_load_explicit(&lock.biased_inside, memory_order_relaxed) ||
           atomic_load_explicit(&holder, memory_order_relaxed);
}

void lock_watch(void (*notify)(void))
{
    watcher = notify;
    watchers++;
}

void lock_unwatch(void)
{
    watchers--;
}

bool lock_has_watchers(void)
{
    return watchers > 0;
}
