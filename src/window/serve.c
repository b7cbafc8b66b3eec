/* Handles a window's active messages. The library's lock makes each piece atomic. */
#include "window/serve.h"

#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "net/events.h"
#include "object/error.h"
#include "window/bulk.h"
#include "window/device.h"
#include "window/failure.h"
#include "window/lock_queue.h"
#include "window/observer.h"
#include "window/rdma.h"
#include "window/regions.h"
#include "window/remote.h"
#include "window/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

struct early_request {
    struct list link;
    struct active_message message;
    char payload[];
};

static _Noreturn void malformed(void)
{
    die_of_frame("a malformed call for a window");
}

/* Stores the first run that is not wholly in the window in `outside`, unless that is already set. */
static void find_outside(const struct win *win, struct runs runs, struct runs *outside)
{
    int64_t spread, start, end;
    if (!__builtin_mul_overflow(runs.count - 1, runs.stride, &spread) &&
        !__builtin_add_overflow(runs.at, min64(spread, 0), &start) &&
        !__builtin_add_overflow(runs.at, max64(spread, 0), &end) && !__builtin_add_overflow(end, runs.length, &end) &&
        window_holds(win, start, end))
        return;
    for (int64_t i = 0, at = runs.at; i < runs.count && !outside->length; i++, runs.at = at)
        if (__builtin_add_overflow(at, runs.length, &end) || !window_holds(win, at, end) ||
            __builtin_add_overflow(at, runs.stride, &at))
            *outside = runs;
}

/* Returns the total size of the runs. */
static inline ALWAYS_INLINE size_t check_runs(const struct win *win, const char *list, uint32_t count,
                                              struct runs *outside)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct runs runs = runs_of(list, i);
        if (runs.length < 1 || runs.length > PIECE_BYTES || runs.count < 1 || runs.count > PIECE_BYTES)
            malformed();
        bytes += runs.length * runs.count;
        if (bytes > PIECE_BYTES)
            malformed();
        find_outside(win, runs, outside);
    }
    return (size_t)bytes;
}

static void move_runs(const struct win *win, const char *list, uint32_t count, char *packed, bool into_window)
{
    for (uint32_t i = 0; i < count; i++)
        packed = move_host_runs(win, runs_of(list, i), packed, into_window);
}

static bool is_on_device(uint64_t address)
{
    struct gpu_place *place = NULL;
    return gpu_is_possible() && (gpu_locate((const void *)(uintptr_t)address, &place) || place);
}

/* The bytes go through a pipe, since the kernel gives an error where a load would crash. Unlike process_vm_readv, that
 * works in every sandbox. An empty pipe takes PIPE_BUF bytes whole. A sanitizer's write() would report the program's
 * read as the library's. */
static bool read_run(const int ends[2], char *to, uint64_t address, size_t length)
{
    for (size_t done = 0, step; done < length; done += step) {
        step = (size_t)min64((int64_t)(length - done), PIPE_BUF);
        bool is_foreign = is_on_device(address + done) || is_on_device(address + done + step - 1);
        errno = EFAULT;
        if (is_foreign || syscall(SYS_write, ends[1], (uintptr_t)(address + done), step) != (long)step ||
            read(ends[0], to + done, step) != (ssize_t)step)
            return false;
    }
    return true;
}

/* Packs the bytes of a piece's runs, which may not be mapped. False with errno set, to EFAULT if some cannot be read.
 */
static bool own_memory_read(char *packed, const char *list, uint32_t run_count)
{
    int ends[2];
    while (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        if (!more_descriptors())
            return false;
    bool is_readable = true;
    for (uint32_t i = 0; i < run_count && is_readable; i++) {
        struct runs runs = runs_of(list, i);
        for (uint64_t run = 0; run < (uint64_t)runs.count && is_readable; run++, packed += runs.length)
            is_readable = read_run(ends, packed, (uint64_t)runs.at + run * (uint64_t)runs.stride, (size_t)runs.length);
    }
    int error = errno;
    close(ends[0]);
    close(ends[1]);
    errno = error;
    return is_readable;
}

static void refuse(const struct win *win, int rank, struct runs outside, const char *why)
{
    char *text = format_text("an operation whose %" PRId64 " bytes at %#" PRIx64
                             " reach outside the memory that it has attached%s",
                             outside.length, (uint64_t)outside.at, why);
    window_send(win, rank, VERB_REFUSED, text, strlen(text));
    free(text);
}

/* Programs read past what is attached, as OpenCoarrays does for an array's descriptor, and MPICH lets them.
 * Returns the bytes, allocated, or null once it has refused. */
static COLD char *read_outside(const struct win *win, int rank, bool only_reads, const char *list, uint32_t run_count,
                               int64_t bytes, struct runs outside)
{
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC || !only_reads) {
        refuse(win, rank, outside, "");
    } else if (settings.check) {
        refuse(win, rank, outside, "; checking mode does not allow such a read");
    } else {
        char *fetched = malloc(memory_size(bytes));
        if (fetched && own_memory_read(fetched, list, run_count))
            return fetched;
        char *why = format_text(", and cannot be read: %s", reason_of(errno));
        refuse(win, rank, outside, why);
        free(why);
        free(fetched);
    }
    return NULL;
}

static COLD NOINLINE void serve_outside(const struct win *win, int rank, struct piece piece, const char *list,
                                        size_t bytes, struct runs outside)
{
    char *fetched = read_outside(win, rank, piece.action.op == OP_NO_OP && piece.action.fetches, list, piece.run_count,
                                 (int64_t)bytes, outside);
    if (piece.action.fetches)
        window_send(win, rank, VERB_REPLY, fetched, fetched ? bytes : 0);
    free(fetched);
}

/* Returns the size of a piece's runs, or 0 if it has been dealt with because they reach outside the window. */
static inline ALWAYS_INLINE size_t admit(const struct win *win, int rank, struct piece piece, const char *list,
                                         size_t origin_bytes)
{
    struct runs outside = {0};
    size_t bytes = check_runs(win, list, piece.run_count, &outside);
    if (origin_bytes != action_origin_bytes(piece.action, bytes))
        malformed();
    if (likely(!outside.length))
        return bytes;
    serve_outside(win, rank, piece, list, bytes, outside);
    return 0;
}

void window_tell_failure(struct win *win, int rank, bool writes, const char *why)
{
    window_send(win, rank, VERB_FAILED, why, strlen(why));
    if (writes && !win->missed_write)
        win->missed_write = format_text("an operation from rank %d has failed: %s", rank, why);
}

void window_forget_missed_write(struct win *win)
{
    free(win->missed_write);
    win->missed_write = NULL;
}

/* The bytes come to the host, so that the same kernels give the same bits, and are back before anything else is served.
 */
static NOINLINE void operate_on_device(struct win *win, int rank, struct piece piece, const char *list,
                                       const char *origin, size_t origin_bytes)
{
    static char before[PIECE_BYTES], after[PIECE_BYTES];
    struct action action = piece.action;
    size_t bytes = admit(win, rank, piece, list, origin_bytes);
    if (!bytes)
        return;
    bool writes = action.op != OP_NO_OP, combines = writes && (action.op != OP_REPLACE || action.compares);
    int error = action.fetches || combines ? window_move_runs(win, list, piece.run_count, before, false) : MPI_SUCCESS;
    if (!error && combines)
        action_apply(action, memcpy(after, before, bytes), origin, bytes);
    if (!error && writes && !(action.compares && memcmp(after, before, bytes) == 0))
        error = window_move_runs(win, list, piece.run_count, combines ? after : (char *)origin, true);
    if (error)
        window_tell_failure(win, rank, writes, error_explanation());
    if (action.fetches)
        window_send(win, rank, VERB_REPLY, before, error ? 0 : bytes);
}

/* The reply comes last, since it also completes the write, and other processes may see this memory. */
static inline ALWAYS_INLINE void apply(const struct win *win, int rank, struct action action, char *target,
                                       const char *origin, size_t bytes, const char *list, uint32_t run_count)
{
    static char before[PIECE_BYTES];
    bool writes = action.op != OP_NO_OP;
    if (action.fetches && writes)
        action_copy(before, target, bytes);
    action_apply(action, target, origin, bytes);
    if (writes && run_count)
        move_runs(win, list, run_count, target, true);
    if (action.fetches)
        window_send(win, rank, VERB_REPLY, writes ? before : target, bytes);
}

static NOINLINE void operate_on_host(struct win *win, int rank, struct piece piece, const char *list,
                                     const char *origin, size_t origin_bytes)
{
    static char gathered[PIECE_BYTES];
    struct action action = piece.action;
    size_t bytes = admit(win, rank, piece, list, origin_bytes);
    if (!bytes)
        return;
    if (action.op == OP_REPLACE && !action.fetches && !action.compares) {
        move_runs(win, list, piece.run_count, (char *)origin, true);
    } else if (action.op != OP_NO_OP || action.fetches) {
        move_runs(win, list, piece.run_count, gathered, false);
        apply(win, rank, action, gathered, origin, bytes, list, piece.run_count);
    }
}

static inline void operate_on_runs(struct win *win, int rank, struct piece piece, const char *list, const char *origin,
                                   size_t origin_bytes)
{
    (window_has_device_memory(win) ? operate_on_device : operate_on_host)(win, rank, piece, list, origin, origin_bytes);
}

static NOINLINE void operate(struct win *win, int rank, const char *payload, size_t length)
{
    struct piece piece;
    if (length < sizeof piece)
        malformed();
    memcpy(&piece, payload, sizeof piece);
    struct action action = piece.action;
    size_t heading = sizeof piece + piece.run_count * sizeof(struct runs);
    if (piece.run_count > PIECE_RUNS || heading > length || action.op >= OP_CODES || action.operand >= OPERANDS ||
        (action.op < OP_REPLACE && !op_kernel_for_operand(action.op, action.operand)))
        malformed();
    int64_t end;
    if (piece.run_count) {
        operate_on_runs(win, rank, piece, payload + sizeof piece, payload + heading, length - heading);
    } else if (likely(piece.bytes && piece.bytes <= PIECE_BYTES &&
                      length - heading == action_origin_bytes(action, piece.bytes) &&
                      !__builtin_add_overflow(piece.at, piece.bytes, &end) &&
                      window_holds_on_host(win, piece.at, end))) {
        apply(win, rank, action, displace(win->base, piece.at), payload + heading, piece.bytes, NULL, 0);
    } else {
        piece.run_count = 1;
        operate_on_runs(win, rank, piece, (const char *)&(struct runs){piece.at, piece.bytes, 1, 0}, payload + heading,
                        length - heading);
    }
}

static NOINLINE void serve_bulk(struct win *win, int rank, enum verb verb, const struct active_message *message)
{
    struct bulk bulk;
    if (message->length != sizeof bulk)
        malformed();
    memcpy(&bulk, message->payload, sizeof bulk);
    if (bulk.bytes < 1)
        malformed();
    struct runs run = {bulk.at, bulk.bytes, 1, 0}, outside = {0};
    find_outside(win, run, &outside);
    struct datatype *type = outside.length ? NULL : window_type_of(win, bulk.at, bulk.bytes);
    char *copy = NULL;
    if (outside.length)
        copy = read_outside(win, rank, verb == VERB_GET, (const char *)&run, 1, bulk.bytes, outside);
    else if (!type)
        refuse(win, rank, run, " in one kind of memory");
    if (copy)
        bulk_serve_copy(win, rank, copy, bulk.bytes);
    else
        bulk_serve(win, rank, verb, type ? bulk : (struct bulk){0}, type ? type : datatype_byte);
}

static NOINLINE void serve_lock(struct win *win, int rank, enum verb verb)
{
    if (!win->lock_queue)
        win->lock_queue = allocate_zeroed(1, lock_queue_bytes(win->comm->size));
    struct lock_queue *queue = win->lock_queue;
    struct grants grants = {win->granted_ranks, 0};
    if (verb == VERB_UNLOCK) {
        lock_queue_leave(queue, rank, &grants);
    } else if (verb == VERB_INSIST) {
        lock_queue_insist(queue, rank, clock_nanoseconds(), &grants);
    } else if (lock_queue_has_waiter(queue, rank)) {
        malformed();
    } else {
        int64_t now = queue->exclusive_waiters ? clock_nanoseconds() : 0; /* only then does the time matter */
        int64_t delay = lock_queue_request(queue, rank, verb == VERB_LOCK_EXCLUSIVE, now, &grants);
        if (delay)
            window_send(win, rank, VERB_PAUSED, &delay, sizeof delay);
    }
    for (int i = 0; i < grants.count; i++)
        window_send(win, grants.ranks[i], VERB_GRANTED, NULL, 0);
}

static NOINLINE void on_paused(struct target *target, const struct active_message *message)
{
    int64_t delay;
    if (message->length != sizeof delay)
        malformed();
    memcpy(&delay, message->payload, sizeof delay);
    if (delay < 0 || __builtin_add_overflow(clock_nanoseconds(), delay, &target->insist_at))
        malformed();
}

static COLD void on_refused(struct win *win, int rank, const struct active_message *message)
{
    bool has_failed = verb_of(message) == VERB_FAILED;
    remote_keep_error(&win->targets[rank], has_failed ? MPI_ERR_OTHER : MPI_ERR_RMA_RANGE,
                      format_text("rank %d %s %.*s", rank,
                                  has_failed ? "has failed to serve an operation:" : "has refused",
                                  (int)message->length, (const char *)message->payload));
}

static inline ALWAYS_INLINE void serve(struct win *win, const struct active_message *message)
{
    int rank = (int)(message->argument >> 16);
    enum verb verb = verb_of(message);
    switch (verb) {
    case VERB_OPERATE:
        operate(win, rank, message->payload, message->length);
        break;
    case VERB_PUT:
    case VERB_GET:
        serve_bulk(win, rank, verb, message);
        break;
    case VERB_LANDED:
        if (!bulk_end(&win->targets[rank]))
            malformed();
        break;
    case VERB_LOCK_SHARED:
    case VERB_LOCK_EXCLUSIVE:
    case VERB_INSIST:
    case VERB_UNLOCK:
        serve_lock(win, rank, verb);
        break;
    case VERB_PAUSED:
        on_paused(&win->targets[rank], message);
        break;
    case VERB_GRANTED:
        if (win->targets[rank].lock == LOCK_ASKED)
            win->targets[rank].lock = LOCK_HELD;
        break;
    case VERB_POST:
        win->targets[rank].posts++;
        break;
    case VERB_COMPLETE:
        win->completions_awaited--;
        break;
    case VERB_REPLY:
        if (!remote_on_reply(win, rank, message->payload, message->length))
            malformed();
        break;
    case VERB_REFUSED:
    case VERB_FAILED:
        on_refused(win, rank, message);
        break;
    case VERB_LOCATE:
        rdma_tell_place(win, rank);
        break;
    case VERB_LOCATED:
        if (!rdma_take_place(win, rank, message->payload, message->length))
            malformed();
        break;
    case VERB_OBSERVED:
        if (win->checked && !window_observer->receive(win, rank, message->payload, message->length))
            malformed();
        break;
    case VERB_FLUSH:
    case VERB_WAKE_UP:
        break;
    case VERB_BROKEN:
        window_on_notice(win, message);
        return;
    default:
        malformed();
    }
    if (message->argument & WANTS_REPLY)
        window_send(win, rank, VERB_REPLY, NULL, 0);
}

static bool is_early(const struct win *win, const struct active_message *message)
{
    return verb_of(message) < VERB_REPLY && (int8_t)((message->argument >> 8) - win->fences) > 0;
}

static NOINLINE void keep(struct win *win, const struct active_message *message)
{
    struct early_request *early = allocate(1, sizeof *early + message->length);
    early->message = *message;
    early->message.payload = early->payload;
    if (message->length)
        memcpy(early->payload, message->payload, message->length);
    list_append(&win->early, &early->link);
}

void window_leave_fence(struct win *win)
{
    win->fences++;
    LIST_FOR_EACH(link, &win->early) {
        struct early_request *early = CONTAINER_OF(link, struct early_request, link);
        if (win->failure || is_early(win, &early->message))
            continue;
        list_remove(link);
        serve(win, &early->message);
        free(early);
    }
}

/* A wake-up may arrive after its window is freed, and so may anything if that was broken. */
static void on_message(const struct active_message *message)
{
    size_t slot = (uint32_t)message->subject;
    struct win *win = slot < object_table.size ? (struct win *)object_table.slots[slot] : NULL;
    int64_t rank = message->argument >> 16;
    if (unlikely(!win || win->object.kind != OBJECT_WIN))
        win = NULL;
    if (unlikely(!win || win->open_token != message->subject)) {
        window_on_notice(win, message);
        return;
    }
    if (rank < 0 || rank >= win->comm->size || window_peer(win, (int)rank) != message->peer)
        malformed();
    if (unlikely(is_early(win, message)))
        keep(win, message);
    else
        serve(win, message);
}

void window_listen(void)
{
    am_listen(AM_WINDOW, on_message);
}

void window_start_serving(struct win *win)
{
    win->is_served = true;
    transports_demand_service(1);
}

void window_stop_serving(struct win *win)
{
    if (win->is_served)
        transports_demand_service(-1);
    free(win->lock_queue);
    LIST_FOR_EACH(link, &win->early) {
        list_remove(link);
        free(CONTAINER_OF(link, struct early_request, link));
    }
    remote_forget_replies(win);
}
