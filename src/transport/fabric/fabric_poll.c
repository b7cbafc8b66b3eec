/* Drives the provider: keeps receives posted, and hands each completion to its owner. */
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/lock.h"
#include "net/events.h"
#include "transport/fabric/fabric_link.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Where no descriptor tells of progress, a sleeper looks after this share of the time that it has been idle. */
    IDLE_PER_NAP = 16,
    SHORTEST_NAP = 50 * MICROSECOND,
    LONGEST_NAP = 16 * MILLISECOND,
    /* There are no naps during a transfer, until it has shown no progress for so long that the peer may be stopped. */
    TRANSFER_PATIENCE = 1000 * MILLISECOND,
    LONGEST_NAP_WHILE_READ = MILLISECOND
};

_Static_assert(sizeof(struct packet) + sizeof(struct packed_frame) + FABRIC_FRAME_BYTES <= FABRIC_PACKET_BYTES,
               "a packet must hold a frame");

struct fabric_state fabric_state;

void fabric_reset(void)
{
    struct fabric_state *state = &fabric_state;
    *state = (struct fabric_state){.routes = LIST_EMPTY(state->routes),
                                   .blocked = LIST_EMPTY(state->blocked),
                                   .finalizing = LIST_EMPTY(state->finalizing),
                                   .unposted = LIST_EMPTY(state->unposted),
                                   .orphans = LIST_EMPTY(state->orphans),
                                   .registrations = LIST_EMPTY(state->registrations),
                                   .windows = LIST_EMPTY(state->windows)};
}

static _Noreturn void fail(const char *what, const char *cause)
{
    die("cannot %s the fabric (provider %s: %s); check it, or leave it out with TUTTI_TRANSPORTS=shm,tcp", what,
        endpoint.info->fabric_attr->prov_name, cause);
}

static void post_receives(void)
{
    LIST_FOR_EACH(link, &fabric_state.unposted) {
        struct fabric_operation *receive = CONTAINER_OF(link, struct fabric_operation, link);
        ssize_t result = fi_recv(endpoint.ep, receive->bytes, FABRIC_PACKET_BYTES, region_descriptor(receive->region),
                                 FI_ADDR_UNSPEC, receive);
        if (result == -FI_EAGAIN)
            return;
        if (result)
            fail("receive from", endpoint.error_text((int)-result));
        list_remove(link);
    }
}

/* A receive names no sender. These errors mean that one has gone, or was none of this job's. */
static bool is_senders_fault(int error)
{
    return error == FI_ECANCELED || error == FI_ENOTCONN || error == FI_ECONNRESET || error == FI_ETRUNC;
}

static COLD void handle_error(void)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(endpoint.completions, &entry, 0) != 1)
        return;
    struct fabric_operation *operation = entry.op_context;
    const char *cause = endpoint.error_text(entry.err);
    if (operation && operation->kind != OPERATION_RECEIVE)
        operation_fail(operation, cause);
    else if (!is_senders_fault(entry.err))
        fail("receive from", cause);
    else if (operation)
        list_append(&fabric_state.unposted, &operation->link);
}

void fabric_fill_batch(void)
{
    post_receives();
    if (fabric_state.batch_size == 0)
        fabric_state.batch_size = fi_cq_read(endpoint.completions, fabric_state.batch, FABRIC_COMPLETION_BATCH);
    if (fabric_state.batch_size == -FI_EAGAIN || fabric_state.batch_size == -FI_EINTR)
        fabric_state.batch_size = 0;
}

/* Only for a sleep: a watch on the provider's own epoll descriptor slows each packet. */
static void set_watched(bool wanted)
{
    if (wanted && !fabric_state.is_watched)
        events_add(&foreground, &fabric_state.wait_watch, EPOLLIN);
    else if (!wanted && fabric_state.is_watched)
        events_remove(&foreground, &fabric_state.wait_watch);
    fabric_state.is_watched = wanted;
}

static bool may_be_reading(void)
{
    return fabric_state.reading_at && (fabric_state.outstanding || !list_is_empty(&fabric_state.registrations));
}

/* Receives are posted again by the next poll, when the program has had its turn to answer. */
static bool fabric_poll(void)
{
    set_watched(fabric_state.is_watched && transports.has_sleeper);
    fabric_fill_batch();
    ssize_t size = fabric_state.batch_size;
    fabric_state.batch_size = 0;
    fabric_state.has_moved |= size > 0;
    if (size == -FI_EAVAIL)
        handle_error();
    else if (size < 0)
        fail("read completions from", endpoint.error_text((int)-size));
    for (ssize_t i = 0; i < size; i++) {
        struct fabric_operation *operation = fabric_state.batch[i].op_context;
        if (operation->kind != OPERATION_RECEIVE) {
            operation_complete(operation);
            continue;
        }
        route_receive(operation->bytes, fabric_state.batch[i].len);
        list_append(&fabric_state.unposted, &operation->link);
    }
    if (!may_be_reading())
        fabric_state.reading_at = 0;
    return routes_retry(true) || size;
}

static bool fabric_is_flushed(void)
{
    return fabric_state.outstanding == 0 && list_is_empty(&fabric_state.finalizing);
}

int64_t fabric_nap_after(int64_t idle_time)
{
    return min64(SHORTEST_NAP + idle_time / IDLE_PER_NAP, LONGEST_NAP);
}

static bool fabric_needs_polling(void)
{
    return may_be_reading() && clock_nanoseconds() - fabric_state.reading_at < TRANSFER_PATIENCE;
}

static bool is_transferring(void)
{
    int64_t now = clock_nanoseconds();
    if (fabric_state.has_moved)
        fabric_state.moved_at = now;
    fabric_state.has_moved = false;
    return fabric_needs_polling() || (fabric_state.posted_count && now - fabric_state.moved_at < TRANSFER_PATIENCE);
}

/* Connecting and sending again are timed by the provider, and show on no descriptor. */
static int64_t fabric_arm(int64_t idle_time)
{
    routes_retry(false);
    fabric_fill_batch();
    bool has_descriptor = endpoint.wait_descriptor >= 0;
    if (fabric_state.batch_size ||
        (has_descriptor ? fi_trywait(endpoint.fabric, &(struct fid *){&endpoint.completions->fid}, 1)
                        : is_transferring()))
        return 0;
    set_watched(has_descriptor);
    if (has_descriptor && !fabric_state.outstanding && list_is_empty(&fabric_state.unposted))
        return INT64_MAX;
    return min64(fabric_nap_after(idle_time), may_be_reading() ? LONGEST_NAP_WHILE_READ : LONGEST_NAP);
}

static bool on_wait(struct watch *watch UNUSED, uint32_t events UNUSED)
{
    return fabric_poll();
}

static void prepare_receives(void)
{
    for (int left = fabric_has_device() ? FABRIC_RECEIVES : FABRIC_SOFTWARE_RECEIVES; left > 0; left--) {
        struct fabric_operation *receive = operation_take(FABRIC_PACKET_BYTES);
        receive->kind = OPERATION_RECEIVE;
        list_append(&fabric_state.unposted, &receive->link);
    }
    fabric_state.wait_watch = (struct watch){endpoint.wait_descriptor, on_wait};
}

static bool routes_have_ended(void)
{
    LIST_FOR_EACH(link, &fabric_state.routes) {
        const struct route *route = CONTAINER_OF(link, struct route, all);
        if (route->sent_goodbye && !route->link->has_ended)
            return false;
    }
    return true;
}

/* A completion may mean only that the provider has the bytes, and closing the endpoint would destroy them. */
static void fabric_take_leave(void)
{
    fabric_state.is_leaving = true;
    LIST_FOR_EACH(link, &fabric_state.routes) {
        struct route *route = CONTAINER_OF(link, struct route, all);
        if (route->was_used)
            route_say_goodbye(route);
    }
    for (int64_t start = clock_nanoseconds(); !routes_have_ended();) {
        bool moved = fabric_poll();
        lock_release();
        if (!moved)
            usleep((useconds_t)(fabric_nap_after(clock_nanoseconds() - start) / MICROSECOND));
        lock_acquire();
    }
}

static void fabric_close(void)
{
    set_watched(false);
    trial_forget();
    routes_close();
    operations_stop();
    endpoint_close();
}

/* With all that must be equal at both ends: psm aborts on another subnet, and rxm refuses other buffers than its own.
 */
static void describe_provider(char text[static FABRIC_PROVIDER_BYTES])
{
    const struct fi_info *info = endpoint.info;
    int length = snprintf(text, FABRIC_PROVIDER_BYTES, "%.24s%s", info->fabric_attr->prov_name,
                          info->addr_format == FI_SOCKADDR_IN6  ? " with IPv6 addresses"
                          : info->addr_format == FI_SOCKADDR_IB ? " with InfiniBand addresses"
                                                                : "");
    size_t room = FABRIC_PROVIDER_BYTES - (size_t)length;
    if (endpoint.provider.blocks)
        snprintf(text + length, room, " on %s", info->fabric_attr->name);
    else if (strcmp(info->fabric_attr->prov_name, "verbs;ofi_rxm") == 0)
        snprintf(text + length, room, " with buffers of %.10s bytes (see ulimit -l)", endpoint.rxm_buffer_size);
}

struct fabric_opening fabric_open(struct card *card)
{
    static const struct fabric operations = {.begin_trial = trial_begin,
                                             .try_peer = trial_send,
                                             .start = trial_end,
                                             .adopt = route_open,
                                             .meet = route_meet,
                                             .announce_finalize = route_announce_finalize,
                                             .poll = fabric_poll,
                                             .is_flushed = fabric_is_flushed,
                                             .arm = fabric_arm,
                                             .needs_polling = fabric_needs_polling,
                                             .thread_count = endpoint_thread_count,
                                             .take_leave = fabric_take_leave,
                                             .close = fabric_close};
    struct fabric_opening opening = {0};
    if (!endpoint_open(card, opening.failure))
        return opening;
    describe_provider(opening.provider);
    snprintf(opening.device, sizeof opening.device, "%s", device_name(endpoint.info));
    fabric_reset();
    int error = pools_open();
    if (error) {
        snprintf(opening.failure, sizeof opening.failure, "provider %s registers no memory (%s); see ulimit -l",
                 opening.provider, endpoint.error_text(-error));
        fabric_close();
    } else {
        prepare_receives();
        opening.fabric = &operations;
    }
    return opening;
}
