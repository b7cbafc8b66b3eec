/* The time in each MPI function, kept in a hash table by the address of its name. */
#include "base/profile.h"

#include "base/activity.h"
#include "base/call_site.h"
#include "base/clock.h"
#include "base/lock.h"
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

static _Thread_local struct {
    const char *name;
    int64_t entered_at;
    int depth;
} own;

void profile_start(void)
{
    slots = allocate_zeroed(SLOTS, sizeof *slots);
    time_in_mpi = 0;
    started_at = clock_nanoseconds();
    lock_time_calls();
}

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

static void record_longest(struct call_profile *call, int64_t time)
{
    call->longest = time;
    if (time < WORTH_LOCATING)
        return;
    struct call_site site = call_site_find();
    call->site_offset = site.offset;
    (void)snprintf(call->site, sizeof call->site, "%s", site.file);
}

void profile_enter(const char *name)
{
    if ((!slots && !own.depth) || own.depth++ > 0)
        return;
    own.name = name;
    own.entered_at = clock_nanoseconds();
    if (threads_inside++ == 0)
        busy_since = own.entered_at;
}

void profile_leave(void)
{
    if (!own.depth || --own.depth > 0)
        return;
    threads_inside--;
    if (!slots)
        return;
    int64_t now = clock_nanoseconds(), time = now - own.entered_at;
    if (!threads_inside)
        time_in_mpi += now - max64(busy_since, started_at);
    struct call_profile *call = record_of(own.name);
    call->count++;
    call->time += time;
    if (time > call->longest)
        record_longest(call, time);
}

struct rank_profile profile_stop(void (*take)(const struct call_profile *call))
{
    profile_leave();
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
