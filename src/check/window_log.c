/* Noting one-sided operations, and taking the notes to their targets. */
#include "check/window_log.h"

#include "base/call.h"
#include "base/clock.h"
#include "datatype/predefined.h"
#include "datatype/signature.h"
#include "functions.h"
#include "job/job.h"
#include "object/error.h"
#include "window/remote.h"

/* These bound the memory and the time. Past them, conflicts may be missed. */
enum {
    MOST_RUNS = 1 << 14,
    MOST_NOTED = 1 << 17,
    MOST_KEPT = 1 << 18,
    MOST_QUEUED_BYTES = 16 << 20,
    MOST_SAMPLED = 16
};

/* In the order of access_functions. */
static const uint16_t function_ids[ACCESS_FUNCTIONS] = {FUNCTION_Put,          FUNCTION_Get,
                                                        FUNCTION_Accumulate,   FUNCTION_Get_accumulate,
                                                        FUNCTION_Fetch_and_op, FUNCTION_Compare_and_swap,
                                                        FUNCTION_Rput,         FUNCTION_Rget,
                                                        FUNCTION_Raccumulate,  FUNCTION_Rget_accumulate};

struct rank_order rank_order;

static void keep(struct checked_window *window, const struct access_record *access)
{
    struct target_accesses *own = &window->own;
    if (access->kind != ACCESS_OPERATION) {
        own->has_gaps |= access->kind == ACCESS_LOST || !watch_take_sample(&own->watch, window->win, *access);
        return;
    }
    struct access_log *log = access->flags & ACCESS_IS_PASSIVE ? &own->passive : &own->active;
    if (log->count >= MOST_KEPT) {
        conflicts_report(window->win, log);
        log->count = own->compared = 0;
        own->has_gaps = true;
    }
    access_log_add(log, access);
}

bool window_log_receive(struct win *win, int rank, const void *payload, size_t length)
{
    struct access_record access;
    for (size_t at = 0; at + sizeof access <= length; at += sizeof access) {
        int64_t bytes;
        memcpy(&access, (const char *)payload + at, sizeof access);
        if (access.kind >= ACCESS_KINDS || access.kind == ACCESS_BUFFER || access.name >= ACCESS_FUNCTIONS ||
            access.op >= OP_CODES || __builtin_sub_overflow(access.end, access.start, &bytes) || bytes < 0)
            return false;
        access.origin = rank;
        keep(win->checked, &access);
    }
    return length % sizeof access == 0;
}

static void send_records(struct checked_window *window, int rank, const struct access_record *records, size_t count)
{
    struct win *win = window->win;
    if (rank == win->comm->rank) {
        window_log_receive(win, rank, records, count * sizeof *records);
    } else if (!win->failure) {
        window_send(win, rank, VERB_OBSERVED, records, count * sizeof *records);
        window->targets[rank].is_unconfirmed = true;
    }
}

static void send_log(struct checked_window *window, int rank)
{
    enum { PER_MESSAGE = AM_PAYLOAD_LIMIT / sizeof(struct access_record) };
    struct outgoing *target = &window->targets[rank];
    struct access_log *log = &target->log;
    size_t count = target->completed;
    for (size_t i = 0; i < count; i++) {
        struct access_record *access = &log->items[i];
        if (access->flags & ACCESS_IS_PASSIVE && (rank_order.told > access->last_tick || rank_order.shares_memory))
            access->flags |= ACCESS_HAS_TOLD;
        access->flags |= rank_order.is_unsure ? ACCESS_IS_UNSURE : 0;
    }
    for (size_t i = 0; i < count; i += PER_MESSAGE) {
        if (peer_get(window_peer(window->win, rank))->control_bytes > MOST_QUEUED_BYTES)
            target->has_lost = true;
        else
            send_records(window, rank, log->items + i, (size_t)min64(PER_MESSAGE, (int64_t)(count - i)));
    }
    if (target->has_lost)
        send_records(window, rank, &(struct access_record){.kind = ACCESS_LOST}, 1);
    if (count)
        memmove(log->items, log->items + count, (log->count - count) * sizeof *log->items);
    log->count -= count;
    window->noted -= count;
    target->fetched -= count;
    target->completed = 0;
    target->has_lost = false;
}

void window_log_send(struct checked_window *window, bool confirms)
{
    struct win *win = window->win;
    for (int rank = 0; rank < win->comm->size; rank++)
        send_log(window, rank);
    window->samples = 0;
    for (int rank = 0; confirms && rank < win->comm->size && !win->failure; rank++)
        if (window->targets[rank].is_unconfirmed) {
            window->targets[rank].is_unconfirmed = false;
            remote_ping(win, rank); /* it fails only if the window is broken, and then so does the program's call */
        }
}

void window_log_complete(struct checked_window *window, int rank, bool only_fetches)
{
    /* After a restart, the ranks of a host no longer share a clock. */
    int64_t now = job.rejoins ? 0 : clock_nanoseconds();
    uint64_t tick = window->completion_tick = ++rank_order.tick;
    for (int i = rank == ANY ? 0 : rank; i < (rank == ANY ? window->win->comm->size : rank + 1); i++) {
        struct outgoing *target = &window->targets[i];
        for (size_t at = only_fetches ? target->fetched : target->completed; at < target->log.count; at++) {
            struct access_record *access = &target->log.items[at];
            if (access->last_tick || (only_fetches && !(access->flags & ACCESS_FETCHES)))
                continue;
            access->last_tick = tick;
            access->last_time = now;
            access->last_phase = window->phase;
            if (access->flags & ACCESS_FETCHES)
                rank_order.heard = tick;
            if (only_fetches && !(access->flags & ACCESS_IS_PASSIVE))
                access->flags |= ACCESS_HAS_TOLD;
        }
        target->fetched = target->log.count;
        target->completed = only_fetches ? target->completed : target->log.count;
    }
}

static int compare_types(const struct operation *operation, const struct datatype *type, const char *name)
{
    if (type == operation->target_type)
        return MPI_SUCCESS;
    uint32_t own = signature_of_data(datatype_plain(type), operation->bytes),
             targets = signature_of_data(datatype_plain(operation->target_type), operation->bytes);
    char texts[2][SIGNATURE_TEXT_BYTES];
    if (signatures_agree(own, targets))
        return MPI_SUCCESS;
    int error = fail(MPI_ERR_TYPE, "the %s's datatype holds %s, but the target's holds %s", name,
                     signature_text(own, texts[0]), signature_text(targets, texts[1]));
    const struct call *call = call_current();
    finding_report(
        (struct finding){FINDING_MISMATCH, {{.name = call ? call->name : NULL, .site = call_current_site()}}}, "%s",
        error_explanation());
    return error;
}

static struct access_record describe(struct checked_window *window, const struct operation *operation, uint8_t name)
{
    const struct win *win = window->win;
    struct action action = operation->action;
    bool is_passive = win->is_locked_all || win->targets[operation->rank].access == ACCESS_LOCKED;
    uint64_t heard =
        win->has_started && rank_order.heard == window->start_tick ? window->heard_before_start : rank_order.heard;
    /* A rank may poll its own memory, between flushes or under locks, until another's write has landed. */
    if (is_passive && operation->rank == win->comm->rank && window->completion_tick > heard)
        heard = window->completion_tick;
    unsigned flags = (action.op != OP_NO_OP ? ACCESS_WRITES : 0) | (action.fetches ? ACCESS_FETCHES : 0) |
                     (action.compares ? ACCESS_COMPARES : 0) | (is_passive ? ACCESS_IS_PASSIVE : 0) |
                     (is_passive && window->targets[operation->rank].is_exclusive ? ACCESS_IS_EXCLUSIVE : 0) |
                     (heard > window->phase_tick || rank_order.shares_memory ? ACCESS_HAS_HEARD : 0);
    rank_order.told = ++rank_order.tick;
    return (struct access_record){.site = finding_share_site(call_current_site()),
                                  .first_tick = rank_order.tick,
                                  .first_time = job.rejoins ? INT64_MAX : clock_nanoseconds(),
                                  .first_phase = window->phase,
                                  .flags = (uint16_t)flags,
                                  .name = name,
                                  .op = action.op,
                                  .operand = action.operand,
                                  .unit = operation->is_atomic ? (uint8_t)operation->unit : 0};
}

static void note_runs(struct checked_window *window, const struct operation *operation, struct access_record *access)
{
    struct outgoing *target = &window->targets[operation->rank];
    const struct datatype *type = datatype_plain(operation->target_type);
    int noted = 0;
    if (access->unit && type->shape.unit && !datatype_named(type->shape.unit->handle)->dense)
        access->unit = 1;
    for (int64_t offset = 0; offset < operation->bytes;) {
        struct runs runs = datatype_runs_at(type, offset, operation->bytes - offset);
        for (int64_t i = 0; i < runs.count; i++, offset += runs.length) {
            /* Nothing has checked the range in a dynamic window. */
            access->start =
                (int64_t)((uint64_t)operation->displacement + (uint64_t)runs.at + (uint64_t)i * (uint64_t)runs.stride);
            if (noted++ == MOST_RUNS || __builtin_add_overflow(access->start, runs.length, &access->end)) {
                target->has_lost = true;
                return;
            }
            struct access_record run = *access;
            if (run.unit && (offset % run.unit || runs.length % run.unit))
                run.unit = 1;
            access_log_add(&target->log, &run);
            window->noted++;
        }
    }
}

static bool suits_samples(const struct checked_window *window, const struct operation *operation)
{
    const struct win *win = window->win;
    return window->samples < MOST_SAMPLED && operation->action.op != OP_NO_OP && operation->target_type->dense &&
           operation->rank != win->comm->rank && win->flavor != MPI_WIN_FLAVOR_DYNAMIC && !rank_order.is_unsure &&
           !process_is_under_valgrind() &&
           operation->displacement + operation->target_type->true_lb + operation->bytes <= WATCH_BYTES;
}

/* A store between a sample and the operation is missed, so nothing that could let the target run comes between. */
static int perform_sampled(struct win *win, const struct operation *operation, struct request **request,
                           operation_performer *perform, struct access_record access)
{
    struct target *target = &win->targets[operation->rank];
    struct access_record samples[2] = {access, access};
    bool is_direct = target->is_direct;
    samples[0].kind = ACCESS_BEFORE;
    samples[1].kind = ACCESS_AFTER;
    if (is_direct) {
        samples[0].flags = samples[1].flags = ACCESS_HAS_SUM;
        samples[0].site = watch_sum(target->memory + access.start, operation->bytes);
    } else {
        target->is_dirty = true; /* so the operation is a message too: a remote copy could overtake the sample */
        send_records(win->checked, operation->rank, samples, 1);
    }
    int error = perform(win, operation, request);
    if (is_direct && !error)
        samples[1].site = watch_sum(target->memory + access.start, operation->bytes);
    if (!error)
        send_records(win->checked, operation->rank, samples + !is_direct, 1 + is_direct);
    return error;
}

/* Two operations under shared locks are surely unordered only if they overlap in time, so the first suspect of a window
 * is stretched. It has no effect yet, so nobody can take it for over. */
static void linger(struct checked_window *window, const struct access_record *access)
{
    enum { MOST_LINGERS = 4, LINGER_NANOSECONDS = 50 * MILLISECOND };
    static int lingers;
    if ((access->flags & (ACCESS_IS_PASSIVE | ACCESS_IS_EXCLUSIVE | ACCESS_HAS_HEARD)) != ACCESS_IS_PASSIVE ||
        window->has_lingered || lingers == MOST_LINGERS || window->win->comm->size == 1)
        return;
    window->has_lingered = true;
    lingers++;
    nanosleep(&(struct timespec){.tv_nsec = LINGER_NANOSECONDS}, NULL);
}

/* What is sent early passes for over, and for ordered before whatever could follow it. */
static void make_room(struct checked_window *window)
{
    if (window->has_requests)
        window_log_complete(window, ANY, true);
    window_log_complete(window, ANY, false);
    rank_order.told = ++rank_order.tick;
    window_log_send(window, false);
}

int window_log_operate(struct win *win, const struct operation *operation, struct request **request,
                       operation_performer *perform)
{
    struct checked_window *window = win->checked;
    const struct call *call = call_current();
    uint8_t name = 0;
    while (name < ACCESS_FUNCTIONS && !(call && call->function->id == function_ids[name]))
        name++;
    int error = operation->action.op == OP_NO_OP ? 0 : compare_types(operation, operation->origin_type, "origin");
    if (!error && operation->action.fetches)
        error = compare_types(operation, operation->result_type, operation->is_atomic ? "result" : "origin");
    if (error || name == ACCESS_FUNCTIONS || !window->targets)
        return error ? error : perform(win, operation, request);
    if (window->noted >= MOST_NOTED)
        make_room(window);
    struct access_record access = describe(window, operation, name);
    linger(window, &access);
    bool is_sampled = !(access.flags & (ACCESS_HAS_HEARD | ACCESS_IS_EXCLUSIVE)) && suits_samples(window, operation);
    access.flags |= is_sampled ? ACCESS_IS_SAMPLED : 0;
    window->samples += is_sampled;
    window->has_requests |= operation->action.fetches && call->function->flags & CALL_IS_NONBLOCKING;
    rank_order.has_requests |= window->has_requests;
    note_runs(window, operation, &access);
    return is_sampled ? perform_sampled(win, operation, request, perform, access) : perform(win, operation, request);
}
