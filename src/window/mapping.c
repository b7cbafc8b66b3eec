/* Laying out a window, and finding memory for it. */
#include "window/mapping.h"

#include "base/memory.h"
#include "base/reason.h"
#include "collective/collective.h"
#include "job/link.h"
#include "object/error.h"
#include "transport/shared_memory.h"
#include "window/arena.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

static int64_t alignment_of(const struct win *win, int rank)
{
    return max64(win->targets[rank].exposure.alignment, PAGE);
}

static int64_t guard_size(const struct win *win)
{
    return round_up((int64_t)(sizeof(struct guard) + lock_queue_bytes(win->comm->size)), CACHE_LINE);
}

/* Places each target's memory behind `mapping`, unless that is null. Of contiguous memory only the start is aligned. */
static struct demand lay_out(struct win *win, bool is_contiguous, void *mapping)
{
    struct demand demand = {.bytes = win->comm->size * win->guard_bytes};
    demand.used = demand.bytes;
    for (int rank = 0; rank < win->comm->size; rank++)
        demand.alignment = max64(demand.alignment, alignment_of(win, rank));
    for (int rank = 0; rank < win->comm->size; rank++) {
        struct target *target = &win->targets[rank];
        int64_t size = target->exposure.size;
        int64_t alignment = is_contiguous ? (rank ? 1 : demand.alignment) : size ? alignment_of(win, rank) : 1;
        if (demand.alignment > DEMAND_LIMIT || size > DEMAND_LIMIT - round_up(demand.bytes, alignment))
            return (struct demand){DEMAND_LIMIT + 1, DEMAND_LIMIT + 1, PAGE};
        demand.bytes = round_up(demand.bytes, alignment);
        target->memory = mapping && (size || is_contiguous) ? displace(mapping, demand.bytes) : NULL;
        target->is_direct = mapping;
        demand.bytes += size;
        demand.used += size;
    }
    return demand;
}

static int map(struct win *win, struct setup_error *failure)
{
    bool is_shared = win->flavor == MPI_WIN_FLAVOR_SHARED;
    bool is_spaced = !is_shared || info_text_is(info_value(win->hints, "alloc_shared_noncontig"), "true");
    int error = is_shared ? setup_error_agree(win->comm, &(struct setup_error){0}, &is_spaced) : MPI_SUCCESS;
    if (error)
        return error;
    win->guard_bytes = guard_size(win);
    struct demand demand = lay_out(win, !is_spaced, NULL);
    error = arena_take(win->comm, demand, &win->arena, &win->mapping, failure);
    if (win->mapping) {
        win->mapping_bytes = lay_out(win, !is_spaced, win->mapping).bytes;
        win->base = win->targets[win->comm->rank].memory;
    }
    return error;
}

static int allocate_privately(struct win *win, struct setup_error *failure)
{
    int64_t alignment = alignment_of(win, win->comm->rank);
    int reason = posix_memalign(&win->allocated, (size_t)alignment, (size_t)win->size);
    *failure = (struct setup_error){0};
    if (reason)
        setup_error_set(failure, MPI_ERR_NO_MEM, "cannot allocate its %" PRId64 " bytes of the window: %s",
                        (int64_t)win->size, reason_of(reason));
    win->base = win->allocated;
    return setup_error_agree(win->comm, failure, NULL);
}

int window_provide_memory(struct win *win)
{
    struct setup_error failure = {0};
    bool is_shared = win->flavor == MPI_WIN_FLAVOR_SHARED;
    int stray = is_shared && job.rejoins ? group_member_elsewhere(win->comm->group) : -1;
    if (stray >= 0)
        return fail(MPI_ERR_RMA_SHARED,
                    "the communicator's rank %d is on another host, where a restart may have put it; split by "
                    "MPI_COMM_TYPE_SHARED again, or restart with as many ranks on each host as before",
                    stray);
    int error = is_shared || collective_shares_segment(win->comm) ? map(win, &failure) : MPI_SUCCESS;
    if (!error && !win->mapping && !is_shared)
        error = allocate_privately(win, &failure);
    return error || !failure.error_class ? error : fail(failure.error_class, "%s", failure.text);
}

static bool lies_in_heaps(const struct win *win)
{
    bool has_memory = false;
    for (int rank = 0; rank < win->comm->size; rank++) {
        const struct exposure *exposure = &win->targets[rank].exposure;
        if (exposure->size && !exposure->heap_key)
            return false;
        has_memory |= exposure->size > 0;
    }
    return has_memory;
}

static void forget_members_memory(struct win *win)
{
    for (int rank = 0; rank < win->comm->size; rank++) {
        struct target *target = &win->targets[rank];
        if (win->flavor == MPI_WIN_FLAVOR_CREATE && target->memory && target->exposure.size)
            shared_heap_give_back(transports_shm_member(target->peer), target->memory);
        if (rank != win->comm->rank) {
            target->memory = NULL;
            target->is_direct = false;
        }
    }
}

int window_map_heaps(struct win *win)
{
    struct comm *comm = win->comm;
    if (comm->size == 1 || !lies_in_heaps(win) || !collective_shares_segment(comm))
        return MPI_SUCCESS;
    bool reaches_all = true;
    for (int rank = 0; rank < comm->size && reaches_all; rank++) {
        struct target *target = &win->targets[rank];
        target->is_direct = true;
        if (target->exposure.size)
            reaches_all =
                (target->memory = shared_heap_borrow(transports_shm_member(target->peer), target->exposure.heap_key,
                                                     (size_t)target->exposure.size, job_is_savable())) != NULL;
    }
    win->guard_bytes = guard_size(win);
    win->mapping_bytes = comm->size * win->guard_bytes;
    int error = setup_error_agree(comm, &(struct setup_error){0}, &reaches_all);
    if (!error && reaches_all)
        error = arena_take(comm, (struct demand){win->mapping_bytes, win->mapping_bytes, PAGE}, &win->arena,
                           &win->mapping, &(struct setup_error){0});
    if (!win->mapping)
        forget_members_memory(win);
    return error;
}

void window_leave_mapping(struct win *win)
{
    for (int rank = 0; rank < win->comm->size && win->flavor == MPI_WIN_FLAVOR_ALLOCATE; rank++) {
        const struct target *target = &win->targets[rank];
        int64_t page = getpagesize(), skipped = (int64_t)(-(uintptr_t)target->memory % (uintptr_t)page);
        if (job_local_rank_of(target->peer) < 0 && target->exposure.size > skipped)
            (void)madvise(target->memory + skipped, (size_t)((target->exposure.size - skipped) / page * page),
                          MADV_REMOVE);
    }
    forget_members_memory(win);
    arena_close(win->arena);
    win->mapping = NULL;
}

/* Others may use the memory until they have freed the window too, as in an attribute's delete callback. */
void window_release_memory(struct win *win)
{
    free(win->allocated);
    if (!win->arena)
        return;
    if (win->mapping && atomic_fetch_add(&guard_of(win, 0)->departures, 1) == win->comm->size - 1)
        arena_discard(win->arena, win->mapping, win->mapping_bytes);
    if (win->mapping && win->flavor == MPI_WIN_FLAVOR_CREATE)
        forget_members_memory(win);
    arena_release(win->arena);
}
