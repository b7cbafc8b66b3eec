/* Follows the calls that order one-sided operations, and those that end a window's memory. */
#include "check/windows.h"

#include "base/lock.h"
#include "base/memory.h"
#include "check/window_log.h"
#include "collective/collective.h"
#include "observe/arguments.h"
#include "window/failure.h"
#include "window/regions.h"

/* With more windows, calls no longer look at each. A shorter log is searched after every collective. */
enum { MOST_WINDOWS = 128, SHORT_LOG = 256, MOST_BUFFERS = 1024 };

static struct list windows = {&windows, &windows};
static int window_count;

static void made(struct win *win)
{
    struct call *call = call_current();
    if (!call || !call_has(call, ARG_NEW) || strncmp(call->name, "MPI_Win_", strlen("MPI_Win_")) != 0)
        return;
    struct checked_window *window = win->checked = allocate_zeroed(1, sizeof *window);
    window->win = win;
    window->making = finding_call_of(call);
    window->phase_tick = ++rank_order.tick;
    list_init(&window->link);
    if (win->comm->group->has_external_peers)
        return;
    window->targets = allocate_zeroed((size_t)win->comm->size, sizeof *window->targets);
    list_append(&windows, &window->link);
    rank_order.is_unsure |= ++window_count > MOST_WINDOWS;
}

/* Once all accesses so far have arrived, except those under locks unless `is_all`. */
static void settle(struct checked_window *window, bool is_all)
{
    struct target_accesses *own = &window->own;
    if (!rank_order.is_unsure && !window->win->failure)
        stores_report(window->win, own);
    conflicts_report(window->win, &own->active);
    own->active.count = 0;
    own->watch.state = WATCH_NONE;
    window->buffers = 0;
    if (is_all) {
        conflicts_report(window->win, &own->passive);
        own->passive.count = own->compared = 0;
        own->has_gaps = false;
    }
}

static void destroyed(struct win *win)
{
    struct checked_window *window = win->checked;
    settle(window, true);
    for (int rank = 0; window->targets && rank < win->comm->size; rank++)
        free(window->targets[rank].log.items);
    window_count -= window->targets != NULL;
    list_remove(&window->link);
    free(window->targets);
    free(window->own.active.items);
    free(window->own.passive.items);
    free(window->own.watch.samples.items);
    free(window->own.watch.images);
    free(window);
    win->checked = NULL;
}

/* The first window, or the one after `window`. */
static struct checked_window *next_window(const struct checked_window *window)
{
    struct list *link = window ? window->link.next : windows.next;
    return link == &windows || window_count > MOST_WINDOWS ? NULL : CONTAINER_OF(link, struct checked_window, link);
}

static struct checked_window *window_of(const struct call *call)
{
    const struct win *win = call_object(call, ARG_WIN);
    return win && win->checked && win->checked->targets ? win->checked : NULL;
}

/* Whether another rank can neither learn from this call, nor teach it anything. */
static bool is_private(const struct call *call)
{
    static const char prefixes[][sizeof "Comm_group"] = {
        "Type_",     "Group_",   "Info_",    "Get_addres", "Comm_group",
        "Alloc_mem", "Win_get_", "Win_set_", "Win_attach", "Win_detach",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncmp(call->name + strlen("MPI_"), prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

/* The members of a call that none leaves before all have entered it, at least in checking mode; or null. */
static struct group *synchronized_group(const struct call *call)
{
    const struct function *function = call->function;
    if (function->id == FUNCTION_Win_fence || function->id == FUNCTION_Win_free) {
        const struct win *win = call_object(call, ARG_WIN);
        return win ? win->comm->group : NULL;
    }
    bool blocks = function->flags & CALL_IS_COLLECTIVE &&
                  !(function->flags & (CALL_IS_NONBLOCKING | CALL_IS_PERSISTENT)) &&
                  strncmp(call->name, "MPI_Neighbor", strlen("MPI_Neighbor")) != 0;
    const struct comm *comm = call_object(call, ARG_COMM);
    bool makes_window = comm && !strncmp(call->name, "MPI_Win_", strlen("MPI_Win_"));
    return comm && (blocks || makes_window) && !comm_is_inter(comm) && !comm->group->has_external_peers ? comm->group
                                                                                                        : NULL;
}

static bool holds_all(struct group *group, const struct group *members)
{
    for (int rank = 0; group != members && rank < members->size; rank++)
        if (group_rank_of(group, group_peer(members, rank)) == MPI_UNDEFINED)
            return false;
    return true;
}

/* A note: programs free memory just before its window, which is harmless if no operation is under way. */
void check_freed_memory(const void *memory)
{
    static const char name[] = "MPI_Free_mem";
    lock_acquire();
    for (struct checked_window *window = NULL; (window = next_window(window));) {
        int64_t at = (int64_t)((uintptr_t)memory - (uintptr_t)window->win->base);
        if (at < 0 || at == INT64_MAX || !window_holds(window->win, at, at + 1))
            continue;
        struct finding_call freeing = {.name = name, .site = call_site_number(name, &(struct call_origin){0})};
        finding_report((struct finding){NOTE_WINDOW, {window->making, freeing}},
                       "memory is freed while a window still exposes it");
    }
    lock_release();
}

static void before_unlock(struct checked_window *window, int rank)
{
    struct store_watch *watch = &window->own.watch;
    if (watch->state == WATCH_OPEN && watch->is_passive && (rank == ANY || rank == window->win->comm->rank)) {
        /* A rank that has been in touch with others may have waited for their operations. */
        if (watch->phase != window->phase || rank_order.told > window->watch_tick || rank_order.shares_memory)
            watch->state = WATCH_NONE;
        watch_close(watch, window->win);
    }
    window_log_complete(window, rank, false);
    if (rank != ANY && window->targets[rank].is_exclusive) {
        window->targets[rank].is_exclusive = false;
        rank_order.told = ++rank_order.tick;
    }
}

static void open_exposure(struct checked_window *window)
{
    window->own.active.count = 0;
    window->own.has_gaps = false;
    window->buffers = 0;
    watch_open(&window->own.watch, window->win, false, window->phase);
}

/* Returns whether that is all that the call does to the order of things. */
static bool before_window_call(struct checked_window *window, struct call *call)
{
    struct win *win = window->win;
    int id = call->function->id, rank = (int)call_number(call, ARG_TARGET_RANK, ANY);
    if (call_has(call, ARG_TARGET_RANK) && (rank < 0 || rank >= win->comm->size))
        return true;
    switch (id) {
    case FUNCTION_Win_unlock:
    case FUNCTION_Win_unlock_all:
        before_unlock(window, rank);
        return true;
    case FUNCTION_Win_flush:
    case FUNCTION_Win_flush_all:
        window_log_complete(window, rank, false);
        return true;
    case FUNCTION_Win_flush_local:
    case FUNCTION_Win_flush_local_all:
        window_log_complete(window, rank, true);
        return true;
    case FUNCTION_Win_post:
        if (!win->has_posted && !win->has_fence_operations && !win->failure)
            open_exposure(window);
        return false;
    case FUNCTION_Win_complete: /* the notes arrive before the word that ends the epoch */
    case FUNCTION_Win_fence:
        if (id == FUNCTION_Win_fence || win->has_started) {
            window_log_complete(window, ANY, false);
            window_log_send(window, id == FUNCTION_Win_fence);
        }
        return false;
    case FUNCTION_Win_free:
        window_log_send(window, true);
        return false;
    default:
        return call_has(call, ARG_TARGET_RANK) || id == FUNCTION_Win_lock_all || id == FUNCTION_Win_start;
    }
}

/* Any call on requests passes for the end of all that fetch. */
static void end_requests(void)
{
    rank_order.has_requests = false;
    LIST_FOR_EACH(link, &windows) {
        struct checked_window *window = CONTAINER_OF(link, struct checked_window, link);
        if (window->has_requests)
            window_log_complete(window, ANY, true);
        window->has_requests = false;
    }
}

/* The call under way that ends phases. Once another thread makes a call meanwhile, their count is unsure. */
static const struct call *ending_phases;

static void before(struct call *call)
{
    if (is_private(call))
        return;
    rank_order.is_unsure |= ending_phases != NULL;
    rank_order.shares_memory |= call->function->id == FUNCTION_Win_shared_query;
    struct group *group = ending_phases ? NULL : synchronized_group(call);
    ending_phases = group ? call : ending_phases;
    struct checked_window *window = window_of(call);
    if (window && before_window_call(window, call))
        return;
    bool ends_all = call->function->id == FUNCTION_Finalize || call->function->id == FUNCTION_Session_finalize;
    /* Before it counts as telling: what a collective passes on to all members is known by the next phase. */
    for (window = NULL; (group || ends_all) && (window = next_window(window));) {
        window->ends_phase = group && holds_all(group, window->win->comm->group);
        if (window->ends_phase || (call->function->id == FUNCTION_Finalize && window->noted))
            window_log_send(window, false);
        if (ends_all)
            conflicts_report(window->win, &window->own.passive);
    }
    rank_order.told = rank_order.heard = ++rank_order.tick;
    if (rank_order.has_requests && (call_has(call, ARG_REQUESTS) || call_has(call, ARG_REQUEST)))
        end_requests();
}

/* Of a receive, only the first byte is sure to be written. */
static void note_buffers(struct checked_window *window, struct call *call)
{
    const struct win *win = window->win;
    struct call_buffer buffers[MOST_CALL_BUFFERS];
    for (int i = 0, count = call_buffers(call, buffers); i < count && window->buffers < MOST_BUFFERS; i++) {
        struct call_block block = buffers[i].blocks ? call_block(&buffers[i], 0) : (struct call_block){0};
        if (!block.count || !block.type->dense || !block.type->size)
            continue;
        bool may_be_short = buffers[i].is_written && !(call->function->flags & CALL_IS_COLLECTIVE);
        int64_t start = (int64_t)((uintptr_t)block.base - (uintptr_t)win->base) + block.type->true_lb;
        if (start < 0 || start >= win->size)
            continue;
        window->buffers++;
        access_log_add(&window->own.active,
                       &(struct access_record){.start = start,
                                               .end = start + (may_be_short ? 1 : block.count * block.type->size),
                                               .site = call_site(call),
                                               .first_tick = ++rank_order.tick,
                                               .last_tick = rank_order.tick,
                                               .first_phase = window->phase,
                                               .origin = win->comm->rank,
                                               .flags = (buffers[i].is_written ? ACCESS_WRITES : 0) |
                                                        (rank_order.is_unsure ? ACCESS_IS_UNSURE : 0),
                                               .kind = ACCESS_BUFFER});
    }
}

static void end_phases(const struct call *call)
{
    ending_phases = NULL;
    rank_order.is_unsure |= call->error != MPI_SUCCESS;
    for (struct checked_window *window = NULL; (window = next_window(window));) {
        struct target_accesses *own = &window->own;
        if (window->ends_phase || (!call->error && window->win == call_object(call, ARG_NEW)))
            window->phase_tick = ++rank_order.tick;
        if (!window->ends_phase)
            continue;
        window->phase++;
        window->ends_phase = window->has_watched = false;
        if (own->passive.count > own->compared * (own->compared < SHORT_LOG ? 1 : 2)) {
            conflicts_report(window->win, &own->passive);
            own->compared = own->passive.count;
        }
    }
}

/* A barrier keeps the next epoch's operations away until this one's are compared. */
static void after_fence(struct checked_window *window, const struct call *call)
{
    struct win *win = window->win;
    if (win->failure || call->error == MPI_ERR_ASSERT || call->error == MPI_ERR_RMA_SYNC ||
        call->error == MPI_ERR_NOT_SAME)
        return;
    if (!window->own.watch.is_passive && window->own.active.count)
        watch_close(&window->own.watch, win);
    settle(window, true);
    if (win->after_fence)
        open_exposure(window);
    int error = collective_barrier(win->comm, FORM_INTERNAL, NULL);
    if (error)
        window_pass_error(win, error);
}

/* Returns whether that is all that the call has done to the order of things. */
static bool after_window_call(struct checked_window *window, const struct call *call)
{
    int id = call->function->id, rank = (int)call_number(call, ARG_TARGET_RANK, window->win->comm->rank);
    const int *flag = call_pointer(call, ARG_FLAG);
    if (call->error || rank < 0)
        return true;
    if (id == FUNCTION_Win_lock && call_number(call, ARG_LOCK_TYPE, 0) == MPI_LOCK_EXCLUSIVE) {
        window->targets[rank].is_exclusive = true;
        return false;
    }
    if ((id == FUNCTION_Win_lock || id == FUNCTION_Win_lock_all) && rank == window->win->comm->rank &&
        !window->has_watched && !window->win->has_posted) {
        window->has_watched = true;
        window->watch_tick = rank_order.tick;
        watch_open(&window->own.watch, window->win, true, window->phase);
    } else if (id == FUNCTION_Win_start) {
        window->heard_before_start = rank_order.heard;
        window->start_tick = rank_order.heard = ++rank_order.tick;
    } else if (id == FUNCTION_Win_wait || (id == FUNCTION_Win_test && *flag)) {
        watch_close(&window->own.watch, window->win);
        if (window->own.watch.is_passive)
            window->own.watch.state = WATCH_NONE;
        settle(window, false);
        return false;
    }
    return id != FUNCTION_Win_sync && id != FUNCTION_Win_test && id != FUNCTION_Win_complete;
}

static void after(struct call *call)
{
    if (is_private(call))
        return;
    rank_order.is_unsure |= ending_phases && ending_phases != call;
    struct checked_window *own = window_of(call);
    if (!own || !after_window_call(own, call))
        rank_order.heard = ++rank_order.tick;
    if (!call->error && call_has(call, ARG_COMM) && !(call->function->flags & CALL_IS_PERSISTENT))
        for (struct checked_window *window = NULL; (window = next_window(window));)
            if (window->win->after_fence || window->win->has_posted)
                note_buffers(window, call);
    if (ending_phases == call)
        end_phases(call);
    if (own && call->function->id == FUNCTION_Win_fence)
        after_fence(own, call);
}

void check_windows(void)
{
    static const struct window_observer inside = {made, destroyed, window_log_operate, window_log_receive};
    static struct observer observer = {.before = before, .after = after};
    window_observer = &inside;
    calls_observe(&observer);
}
