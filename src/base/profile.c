/* The time in each MPI function, kept in a hash table by the address of its name. */
#include "base/profile.h"

#include "base/activity.h"
#include "base/call.h"
#include "base/clock.h"
#include "base/memory.h"

#include <stdio.h>

enum {
    SLOTS = 2048,                      /* more than twice the number of entry points */
    WORTH_LOCATING = 50 * MICROSECOND, /* roughly the cost of unwinding the stack */
};

struct profile_slot {
    const char *name;
    struct call_profile *call;
};

static struct profile_slot *slots; /* NULL while nothing is timed */
static int64_t started_at, busy_since, time_in_mpi;
static int threads_inside;
static struct rank_profile handed_over;

static _Thread_local bool is_timed; /* this thread's outermost call */

static struct call_profile *record_of(const char *name)
{
    size_t index = (uintptr_t)name % SLOTS;
    while (slots[index].name && slots[index].name != name)
        index = (index + 1) % SLOTS;
    if (!slots[index].name) {
        slots[index] = (struct profile_slot){name, allocate_zeroed(1, sizeof(struct call_profile))};
        (void)snprintf(slots[index].call->name, sizeof slots->call->name, "%s", name);
    }
    return slots[index].call;
}

static void enter(struct call *call)
{
    if (!slots || call->outer || call->function->flags & CALL_INITIALIZES)
        return;
    is_timed = true;
    if (threads_inside++ == 0)
        busy_since = call->began_at;
}

static void leave(struct call *call)
{
    if (!is_timed || call->outer)
        return;
    is_timed = false;
    threads_inside--;
    if (!slots)
        return;
    int64_t time = call->ended_at - call->began_at;
    if (!threads_inside)
        time_in_mpi += call->ended_at - max64(busy_since, started_at);
    struct call_profile *record = record_of(call->name);
    record->count++;
    record->time += time;
    if (time <= record->longest)
        return;
    record->longest = time;
    if (time < WORTH_LOCATING)
        return;
    struct call_site site = call_site_named(call_site(call));
    record->site_offset = site.offset;
    (void)snprintf(record->site, sizeof record->site, "%s", site.file);
}

void profile_start(void)
{
    static struct observer observer = {.before = enter, .after = leave, .wants_times = true};
    slots = allocate_zeroed(SLOTS, sizeof *slots);
    time_in_mpi = 0;
    started_at = clock_nanoseconds();
    calls_observe(&observer);
}

struct rank_profile profile_stop(void (*take)(const struct call_profile *call))
{
    struct call *call = call_current();
    if (call) {
        call->ended_at = clock_nanoseconds();
        leave(call);
    }
    struct rank_profile profile = {clock_nanoseconds() - started_at,
                                   time_in_mpi,
                                   {[BYTES_SHM] = activity.shm_bytes_sent + activity.shared_heap_bytes,
                                    [BYTES_KERNEL_COPY] = activity.kernel_copy_bytes,
                                    [BYTES_TCP] = activity.tcp_bytes_sent,
                                    [BYTES_FABRIC] = activity.fabric_bytes_sent + activity.fabric_bytes_read,
                                    [BYTES_GPU_STAGED] = PEEK(activity.gpu_bytes_staged),
                                    [BYTES_GPU_DIRECT] = PEEK(activity.gpu_bytes_direct)}};
    for (int route = 0; route < BYTE_ROUTES; route++) {
        profile.bytes[route] -= handed_over.bytes[route];
        handed_over.bytes[route] += profile.bytes[route];
    }
    for (struct profile_slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->call)
            take(slot->call);
        free(slot->call);
    }
    free(slots);
    slots = NULL;
    return profile;
}
