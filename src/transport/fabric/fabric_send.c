/* What this rank asks of the provider: sends and remote copies. Whatever cannot leave yet waits, in order, on its
 * route, and later frames join the last packet there. */
#include "base/activity.h"
#include "base/clock.h"
#include "base/memory.h"
#include "transport/fabric/fabric_link.h"
#include "transport/fabric/fabric_monitor.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A peer that is stopped gets no more than this of the pools, and of the provider's queue. */
    HELD_BYTES_LIMIT = 2 << 20,
    POSTED_LIMIT = 2 * FABRIC_WINDOW,
    /* Frames that follow each other this closely are a burst. Past its first few they leave in batches. */
    BURST_GAP = 4 * MICROSECOND,
    BURST_SENT_SINGLY = 8
};

/* Buffers for packets have two sizes. They come in slabs, each registered once and kept to the end. */
enum { SMALL_PACKET_BYTES = 256, SMALL_PER_SLAB = 256, LARGE_PER_SLAB = 16 };

struct slab {
    struct slab *next;
    void *bytes;
    struct fid_mr *region;
    struct fabric_operation operations[];
};

/* A slab has its pages to itself, since verbs may keep registered pages from a forked child. It is registered
 * even where that is optional, since cxi would otherwise do so for each packet. */
static int grow(struct pool *pool)
{
    size_t page = (size_t)getpagesize(), length = (pool->capacity * pool->per_slab + page - 1) / page * page;
    struct fid_mr *region;
    char *bytes = aligned_alloc(page, length);
    int error = bytes ? region_open(bytes, length, FI_SEND | FI_RECV | FI_READ | FI_WRITE, &region) : -ENOMEM;
    if (error) {
        free(bytes);
        return error;
    }
    struct slab *slab = allocate(1, sizeof *slab + pool->per_slab * sizeof(struct fabric_operation));
    *slab = (struct slab){fabric_state.slabs, bytes, region};
    fabric_state.slabs = slab;
    for (size_t i = 0; i < pool->per_slab; i++) {
        slab->operations[i] =
            (struct fabric_operation){.pool = pool, .region = region, .bytes = bytes + i * pool->capacity};
        list_append(&pool->free, &slab->operations[i].link);
    }
    return 0;
}

/* Enough for the receives and for some sends, so that a later refusal only delays. */
int pools_open(void)
{
    fabric_state.small = (struct pool){SMALL_PACKET_BYTES, SMALL_PER_SLAB, LIST_EMPTY(fabric_state.small.free)};
    fabric_state.large = (struct pool){FABRIC_PACKET_BYTES, LARGE_PER_SLAB, LIST_EMPTY(fabric_state.large.free)};
    int error = grow(&fabric_state.small);
    for (int count = 0; count <= FABRIC_RECEIVES && !error; count += LARGE_PER_SLAB)
        error = grow(&fabric_state.large);
    return error;
}

/* The last of the limit is for the provider and for small packets, such as receipts. */
struct fabric_operation *operation_take(size_t bytes)
{
    struct pool *pool = bytes <= fabric_state.small.capacity ? &fabric_state.small : &fabric_state.large;
    if (list_is_empty(&pool->free) && ((pool == &fabric_state.large && pinned_memory_is_scarce()) || grow(pool) != 0))
        return NULL;
    struct list *latest = pool->free.previous;
    list_remove(latest);
    return CONTAINER_OF(latest, struct fabric_operation, link);
}

static size_t operation_capacity(const struct fabric_operation *operation)
{
    return operation->pool ? operation->pool->capacity : 0;
}

void operation_free(struct fabric_operation *operation)
{
    if (operation->pool) {
        list_append(&operation->pool->free, &operation->link);
        return;
    }
    region_close(operation->region);
    free(operation);
}

/* The completion queue has room for as many as the provider's own queue, and not every provider guards it. */
static ssize_t submit(struct route *route, struct fabric_operation *operation)
{
    if (!route_is_ready(route) || route->posted_count == POSTED_LIMIT ||
        fabric_state.posted_count == endpoint.info->tx_attr->size)
        return -FI_EAGAIN;
    if (operation->kind == OPERATION_COPY)
        return copy_submit(route, operation);
    struct packet *packet = operation->bytes;
    if (packet->kind != PACKET_RECEIPT && (uint16_t)(packet->sequence - route->confirmed) >= FABRIC_WINDOW)
        return -FI_EAGAIN;
    packet->confirms = route->received;
    return fi_send(endpoint.ep, packet, operation->length, region_descriptor(operation->region), route->address,
                   operation);
}

static void set_blocked(struct route *route)
{
    if (list_is_empty(&route->blocked))
        list_append(&fabric_state.blocked, &route->blocked);
}

static bool post_waiting(struct route *route)
{
    bool moved = false;
    for (; !list_is_empty(&route->waiting); moved = true) {
        struct fabric_operation *operation = CONTAINER_OF(route->waiting.next, struct fabric_operation, link);
        ssize_t result = submit(route, operation);
        if (result == -FI_EAGAIN) {
            set_blocked(route);
            return moved;
        }
        if (result) {
            route_lose(route, "cannot be sent to", endpoint.error_text((int)-result));
            return true;
        }
        list_remove(&operation->link);
        list_append(&route->posted, &operation->link);
        if (operation->kind == OPERATION_SEND)
            route->acknowledged = route->received;
        route->posted_count++;
        fabric_state.posted_count++;
    }
    list_leave(&route->blocked);
    return moved;
}

static bool is_batching(const struct route *route)
{
    return route->burst >= BURST_SENT_SINGLY;
}

bool routes_retry(bool keeps_batches)
{
    bool moved = false;
    LIST_FOR_EACH(link, &fabric_state.blocked) {
        struct route *route = CONTAINER_OF(link, struct route, blocked);
        bool still_grows = is_batching(route) && route->retries_at_commit == fabric_state.retries;
        moved |= (keeps_batches && still_grows) || post_waiting(route);
    }
    fabric_state.retries++;
    return moved;
}

void routes_attend(void)
{
    service_attend();
    if (transports.has_sleeper) /* It may not have planned to drive the provider. */
        shm_wake_self();
}

/* It goes before `place` in the route's waiting list. */
static void enqueue(struct route *route, struct fabric_operation *operation, struct list *place)
{
    operation->route = route;
    route->held_bytes += operation_capacity(operation);
    fabric_state.outstanding++;
    list_append(place, &operation->link);
    set_blocked(route);
    routes_watch();
    routes_attend();
}

static void leave_route(struct fabric_operation *operation)
{
    operation->route->held_bytes -= operation_capacity(operation);
    operation->route = NULL;
    list_remove(&operation->link);
    fabric_state.outstanding--;
}

/* What is posted stays the provider's until it says otherwise. */
void route_drop_operations(struct route *route)
{
    LIST_FOR_EACH(link, &route->waiting) {
        struct fabric_operation *operation = CONTAINER_OF(link, struct fabric_operation, link);
        leave_route(operation);
        operation_free(operation);
    }
    LIST_FOR_EACH(link, &route->posted) {
        leave_route(CONTAINER_OF(link, struct fabric_operation, link));
        list_append(&fabric_state.orphans, link);
    }
    list_leave(&route->blocked);
}

void operation_complete(struct fabric_operation *operation)
{
    struct route *route = operation->route;
    fabric_state.posted_count--;
    if (!route) {
        list_remove(&operation->link);
        operation_free(operation);
        return;
    }
    route->posted_count--;
    route->was_reached = route->has_moved = true;
    leave_route(operation);
    if (operation->kind == OPERATION_COPY)
        copy_continue(route, operation);
    else
        operation_free(operation);
    if (route->got_goodbye && !route->held_bytes)
        route_end(route->link);
}

void operation_fail(struct fabric_operation *operation, const char *cause)
{
    bool is_read = operation->kind == OPERATION_COPY && !operation->copy.writes;
    if (operation->route)
        route_lose(operation->route, is_read ? "cannot be read from" : "cannot be sent to", cause);
    operation_complete(operation);
}

static void begin_packet(struct route *route, struct fabric_operation *send, enum packet_kind kind)
{
    *(struct packet *)send->bytes = (struct packet){job_mark(), job.rank, route->sent, 0, kind};
    route->sent += kind != PACKET_RECEIPT;
    route->was_used = true;
    send->kind = OPERATION_SEND;
    send->length = sizeof(struct packet);
    enqueue(route, send, kind == PACKET_RECEIPT ? route->waiting.next : &route->waiting);
}

/* The notice goes first: psm3 would queue it behind its requests for all parts of the read. */
void route_start(struct route *route, struct fabric_operation *operation)
{
    bool needs_notice = endpoint.wait_descriptor < 0 && endpoint.provider.reads_by_cpu && !route->sent_goodbye &&
                        operation->copy.length > FABRIC_FRAME_BYTES;
    struct fabric_operation *notice = needs_notice ? operation_take(sizeof(struct packet)) : NULL;
    if (notice) {
        fabric_state.reading_at = clock_nanoseconds();
        begin_packet(route, notice, PACKET_READING);
    }
    enqueue(route, operation, &route->waiting);
    post_waiting(route);
}

void route_send_empty(struct route *route, enum packet_kind kind)
{
    if (route->link->has_ended)
        return;
    struct fabric_operation *send = operation_take(sizeof(struct packet));
    if (send)
        begin_packet(route, send, kind);
    else
        route_lose(route, "cannot be sent to", "no more memory can be registered");
    post_waiting(route);
}

void route_say_goodbye(struct route *route)
{
    if (route->sent_goodbye)
        return;
    route->sent_goodbye = true;
    route_send_empty(route, PACKET_GOODBYE);
}

void route_send_receipt(struct route *route)
{
    route->acknowledged = route->received;
    route_send_empty(route, PACKET_RECEIPT);
}

static size_t fabric_frame_size(int64_t total UNUSED)
{
    return FABRIC_FRAME_BYTES;
}

/* The last packet that waits, if it has room. */
static struct fabric_operation *open_batch(const struct route *route, size_t bytes)
{
    if (list_is_empty(&route->waiting))
        return NULL;
    struct fabric_operation *last = CONTAINER_OF(route->waiting.previous, struct fabric_operation, link);
    bool has_frames = last->kind == OPERATION_SEND && ((struct packet *)last->bytes)->kind == PACKET_FRAMES;
    return has_frames && last->length + bytes <= operation_capacity(last) ? last : NULL;
}

/* Two polls with no frame between them mean that the program has been waiting. */
static void judge_burst(struct route *route)
{
    bool follows =
        fabric_state.retries - route->retries_at_commit < 2 && clock_nanoseconds() - route->last_commit < BURST_GAP;
    route->burst = follows ? route->burst + !is_batching(route) : 0;
    route->retries_at_commit = fabric_state.retries;
}

static void *fabric_reserve(struct link *link, size_t length)
{
    struct route *route = link->route;
    if (transports.is_suspended)
        return NULL;
    if (route->got_goodbye)
        link_give_up(link, duplicate_text("has finalized MPI and ended"));
    if (link->has_ended || route->sent_goodbye || route->held_bytes >= HELD_BYTES_LIMIT)
        return NULL;
    judge_burst(route);
    size_t bytes = packed_frame_bytes(length);
    fabric_state.reserved = open_batch(route, bytes);
    if (!fabric_state.reserved) {
        post_waiting(route);
        bool may_grow = is_batching(route) || !list_is_empty(&route->waiting);
        fabric_state.reserved =
            link->has_ended ? NULL : operation_take(may_grow ? FABRIC_PACKET_BYTES : sizeof(struct packet) + bytes);
        if (!fabric_state.reserved)
            return NULL;
        begin_packet(route, fabric_state.reserved, PACKET_FRAMES);
    }
    char *frame = (char *)fabric_state.reserved->bytes + fabric_state.reserved->length;
    memset(frame + bytes - sizeof(uint64_t), 0, sizeof(uint64_t)); /* the padding */
    return frame + sizeof(struct packed_frame);
}

static void fabric_commit(struct link *link, const struct frame_header *header, size_t length)
{
    struct route *route = link->route;
    *(struct packed_frame *)displace(fabric_state.reserved->bytes, (int64_t)fabric_state.reserved->length) =
        (struct packed_frame){length, *header};
    fabric_state.reserved->length += packed_frame_bytes(length);
    activity.signals_sent++;
    link->signal_balance++;
    activity.fabric_bytes_sent += sizeof(struct packed_frame) + length;
    if (!is_batching(route) || fabric_state.reserved->length > FABRIC_FRAME_BYTES / 2)
        post_waiting(route);
    if (!list_is_empty(&route->waiting))
        service_urge();
    route->last_commit = clock_nanoseconds();
    if (unlikely(!list_is_empty(&route->finalizing))) /* The frame withdraws the announcement, and gets no receipt. */
        route_send_empty(route, PACKET_FINALIZED);
}

void operations_stop(void)
{
    registrations_close();
    endpoint_stop();
    LIST_FOR_EACH(link, &fabric_state.orphans)
        operation_free(CONTAINER_OF(link, struct fabric_operation, link));
    while (fabric_state.slabs) {
        struct slab *slab = fabric_state.slabs;
        fabric_state.slabs = slab->next;
        region_close(slab->region);
        free(slab->bytes);
        free(slab);
    }
}

const struct transport fabric_transport = {
    .frame_size = fabric_frame_size,
    .reserve = fabric_reserve,
    .commit = fabric_commit,
    .watch_room = link_await_wakeup,
    .register_memory = fabric_register,
    .deregister_memory = fabric_deregister,
    .copy = fabric_copy,
    .reclaim = fabric_reclaim,
    .abandon = route_abandon,
};
