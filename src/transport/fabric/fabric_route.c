/* Opening, watching and ending a route, which is a link's state on the fabric. Datagram endpoints have no connection
 * that could break, and many retry for ever, so a route that is stuck asks by TCP whether its peer is still there. It
 * ends in good order when both sides have said goodbye.
 */
#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/cards.h"
#include "transport/fabric/fabric_link.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

enum {
    CHECK_MS = 250,
    CHECKS_BEFORE_PROBING = 2,
    CHECKS_FOR_ANSWERING_GOODBYE = 20,
    UNREACHED_LIMIT_SECONDS = 20 /* as long as TCP waits for a silent host */
};

struct early_packet {
    struct list link;
    size_t length;
    struct packet *packet;
};

void route_open(struct link *link)
{
    struct route *route = link->route = allocate_zeroed(1, sizeof *route);
    route->link = link;
    list_init(&route->blocked);
    list_init(&route->waiting);
    list_init(&route->posted);
    list_init(&route->early);
    list_init(&route->finalizing);
    list_append(&fabric_state.routes, &route->all);
    link->transport = &fabric_transport;
    if (link->tcp) /* It has carried the vote. */
        tcp_hang_up(link);
    job_request_card(link->peer);
}

void route_meet(struct link *link, const struct card *card)
{
    struct route *route = link->route;
    if (route->has_address || link->has_ended)
        return;
    bool was_tried = trial_address_of(link->peer, &route->address);
    route->has_address =
        was_tried || fi_av_insert(endpoint.addresses, card->fabric_address, 1, &route->address, 0, NULL) == 1;
    route->awaits_sign_of_life = endpoint.provider.blocks && !was_tried;
    if (!route->has_address)
        route_lose(route, "cannot be addressed", "fi_av_insert has failed");
    routes_retry(false);
}

/* A peer that is leaving no longer listens, but waits for this side's goodbye. check_health hangs up. */
bool route_is_ready(struct route *route)
{
    if (likely(!route->awaits_sign_of_life))
        return route->has_address;
    route->is_probing = true;
    route->awaits_sign_of_life = !route->link->tcp && !route->sent_goodbye && !transports.is_suspended;
    if (route->awaits_sign_of_life)
        link_connect(route->link);
    return !route->awaits_sign_of_life;
}

void route_end(struct link *link)
{
    if (link->has_ended)
        return;
    link->has_ended = true;
    list_leave(&link->route->finalizing);
    route_drop_operations(link->route);
    if (transports.has_sleeper)
        shm_wake_self();
}

/* A peer that has announced MPI_Finalize may end without a goodbye. */
bool route_abandon(struct link *link)
{
    struct route *route = link->route;
    bool is_expected = route->got_finalized && !route->got_goodbye;
    route->got_goodbye |= is_expected;
    route_end(link);
    return !is_expected;
}

/* A completion may mean only that the provider has the bytes, so this waits for the peer's receipt. */
void route_announce_finalize(struct link *link)
{
    struct route *route = link->route;
    bool has_nothing_to_learn = route->got_finalized && route->confirmed == route->sent;
    if (!route->was_used || link->has_ended || route->sent_goodbye || has_nothing_to_learn)
        return;
    if (list_is_empty(&route->finalizing))
        list_append(&fabric_state.finalizing, &route->finalizing);
    route_send_empty(route, transports.is_suspended ? PACKET_DRAINING : PACKET_FINALIZED);
}

/* After a goodbye, either side may close its endpoint at any moment. */
void route_lose(struct route *route, const char *what, const char *cause)
{
    if (route->sent_goodbye)
        route_end(route->link);
    else
        link_give_up(route->link,
                     format_text("%s over the fabric (provider %s: %s). If it is still running, check the fabric "
                                 "between the hosts, or leave it out with TUTTI_TRANSPORTS=shm,tcp",
                                 what, endpoint.info->fabric_attr->prov_name, cause));
}

/* A peer that is stopped is not lost. One that has completed a handshake was running, and driving its provider. */
static void check_stuck(struct route *route)
{
    route->stuck_checks++;
    if (route->got_goodbye) { /* The peer may have left before it has acknowledged the answer. */
        if (list_is_empty(&route->waiting) || route->stuck_checks >= CHECKS_FOR_ANSWERING_GOODBYE)
            route_end(route->link);
    } else if (!route->link->tcp) {
        route->is_probing = route->stuck_checks >= CHECKS_BEFORE_PROBING;
        if (route->is_probing)
            link_connect(route->link);
    } else if (!route->was_reached && ++route->unreached_checks == UNREACHED_LIMIT_SECONDS * 1000 / CHECK_MS) {
        route_lose(route, "answers by TCP, but not", "nothing has ever arrived");
    }
}

static void check_health(struct timer *timer)
{
    bool is_needed = false;
    LIST_FOR_EACH(link, &fabric_state.routes) {
        struct route *route = CONTAINER_OF(link, struct route, all);
        bool is_busy = !list_is_empty(&route->waiting) || !list_is_empty(&route->posted) || route->sent_goodbye ||
                       !list_is_empty(&route->finalizing);
        if (is_busy && !route->has_moved && !route->link->has_ended) {
            check_stuck(route);
        } else {
            if (route->is_probing && route->link->tcp)
                tcp_hang_up(route->link);
            route->is_probing &= route->link->dial && !route->link->has_ended;
            route->stuck_checks = 0;
        }
        route->has_moved = false;
        is_needed |= (is_busy && !route->link->has_ended) || route->is_probing;
    }
    if (is_needed)
        timer_set(timer, CHECK_MS * MILLISECOND);
}

void routes_watch(void)
{
    if (likely(timer_is_set(&fabric_state.health_check)))
        return;
    fabric_state.health_check.ring = check_health;
    timer_set(&fabric_state.health_check, CHECK_MS * MILLISECOND);
}

static void free_early(struct early_packet *early)
{
    list_remove(&early->link);
    free(early->packet);
    free(early);
}

static void drop_early(struct route *route)
{
    LIST_FOR_EACH(link, &route->early)
        free_early(CONTAINER_OF(link, struct early_packet, link));
}

void routes_close(void)
{
    timer_cancel(&fabric_state.health_check);
    LIST_FOR_EACH(link, &fabric_state.routes) {
        struct route *route = CONTAINER_OF(link, struct route, all);
        route_drop_operations(route);
        drop_early(route);
        route->link->route = NULL;
        route->link->has_ended = route->link->failure;
        link_set_unconnected(route->link);
        list_remove(&route->finalizing);
        list_remove(link);
        free(route);
    }
}

/* Once a route has ended, the layer above fails all that its frames could refer to. */
static void pass_on(const struct route *route, const struct packet *packet, size_t length)
{
    for (size_t at = sizeof *packet; at < length;) {
        const struct packed_frame *frame = displace(packet, (int64_t)at);
        if (length - at < sizeof *frame || frame->length > length - at - sizeof *frame)
            die("rank %d sent a frame that is cut short; its memory may have been overwritten", packet->source);
        at += packed_frame_bytes((size_t)frame->length);
        activity.fabric_frames_read++;
        route->link->signal_balance--;
        if (!fabric_state.is_leaving && !route->link->has_ended)
            transports.client->receive(packet->source, &frame->header, frame->payload, (size_t)frame->length);
    }
}

static void deliver(struct route *route, const struct packet *packet, size_t length)
{
    route->received++;
    route->got_goodbye |= packet->kind == PACKET_GOODBYE;
    if (packet->kind == PACKET_READING)
        fabric_state.reading_at = clock_nanoseconds();
    else
        route->got_finalized = packet->kind == PACKET_FINALIZED;
    pass_on(route, packet, length);
    if (route->got_goodbye || fabric_state.is_leaving)
        route_say_goodbye(route);
    if (route->got_goodbye && !route->held_bytes)
        route_end(route->link);
    else if (!route->got_goodbye && (route->got_finalized || packet->kind == PACKET_DRAINING ||
                                     (uint16_t)(route->received - route->acknowledged) >= FABRIC_WINDOW / 2))
        route_send_receipt(route);
}

static uint16_t distance_of(const struct route *route, struct list *link)
{
    return (uint16_t)(CONTAINER_OF(link, struct early_packet, link)->packet->sequence - route->received);
}

/* A copy, so that the provider never runs out of receives for the packet that is missing. No sender repeats a packet
 * or leaves its window, so what does is dropped. */
static void keep_early(struct route *route, const struct packet *packet, size_t length)
{
    uint16_t distance = (uint16_t)(packet->sequence - route->received);
    struct list *before = route->early.previous;
    while (before != &route->early && distance_of(route, before) > distance)
        before = before->previous;
    if (distance >= FABRIC_WINDOW || (before != &route->early && distance_of(route, before) == distance))
        return;
    struct early_packet *early = allocate(1, sizeof *early);
    *early = (struct early_packet){.length = length, .packet = duplicate(packet, length, 1)};
    list_append(before->next, &early->link);
}

void route_receive(const struct packet *packet, size_t length)
{
    if (length < sizeof *packet || packet->job_mark != job_mark() || (uint32_t)packet->source >= (uint32_t)job.size)
        return;
    struct route *route = transports.client->link_of(packet->source)->route;
    if (!route)
        return;
    route->was_used = route->was_reached = true;
    if ((uint16_t)(packet->confirms - route->confirmed) <= FABRIC_WINDOW)
        route->confirmed = packet->confirms;
    if (route->confirmed == route->sent)
        list_leave(&route->finalizing);
    if (packet->kind == PACKET_RECEIPT)
        return;
    if (unlikely(packet->sequence != route->received)) {
        keep_early(route, packet, length);
        return;
    }
    deliver(route, packet, length);
    LIST_FOR_EACH(link, &route->early) {
        struct early_packet *early = CONTAINER_OF(link, struct early_packet, link);
        if (distance_of(route, link))
            break;
        deliver(route, early->packet, early->length);
        free_early(early);
    }
}
