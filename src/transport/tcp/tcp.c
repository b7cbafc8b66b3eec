/* The life of a TCP connection. Either side may end one by saying goodbye; the other then sends what it has, and says
 * goodbye too. Any other end loses the peer. */
#include "transport/tcp/tcp.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/reason.h"
#include "net/socket.h"
#include "transport/core/card.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* An idle connection to a silent host fails after 10 + 3 * 3 s, and a busy one after about as long. */
    KEEPALIVE_IDLE_SECONDS = 10,
    KEEPALIVE_INTERVAL_SECONDS = 3,
    UNANSWERED_LIMIT_MS = 20000,
    CHECK_SECONDS = 4,
    BBR_BYTES = 256 << 10, /* its window has then reached a few of the kernel's longest packets */
    DELIVERY_CHECK_MS = 5  /* no event tells of an acknowledgement */
};

static void check_health(struct timer *timer), check_delivery(struct timer *timer);

struct tcp_state tcp_state = {.connections = LIST_EMPTY(tcp_state.connections),
                              .unflushed = LIST_EMPTY(tcp_state.unflushed),
                              .leaving = LIST_EMPTY(tcp_state.leaving),
                              .health_check.ring = check_health,
                              .delivery_check.ring = check_delivery};

/* The kernel copies to an address that is no multiple of 32 at half the speed (row latency 8 KiB over TCP). */
void tcp_buffer_ensure(struct tcp_buffer *buffer)
{
    if (!buffer->bytes)
        buffer->bytes = tcp_state.spare_count ? tcp_state.spare_buffers[--tcp_state.spare_count]
                                              : allocate_cache_lines(TCP_BUFFER_BYTES);
}

void tcp_buffer_release_if_empty(struct tcp_buffer *buffer)
{
    if (!buffer->bytes || buffer->start < buffer->end)
        return;
    if (tcp_state.spare_count < TCP_SPARE_BUFFERS)
        tcp_state.spare_buffers[tcp_state.spare_count++] = buffer->bytes;
    else
        free(buffer->bytes);
    *buffer = (struct tcp_buffer){0};
}

/* TCP_USER_TIMEOUT would also end a connection whose peer only computes, with its window full. */
void tcp_configure(int socket)
{
    socket_configure_tcp(socket, KEEPALIVE_IDLE_SECONDS, KEEPALIVE_INTERVAL_SECONDS);
}

/* BBR paces a connection by its recent rate, which halves the speed of bursts after a pause (row latency 8 MiB over
 * TCP). But it opens the window at once, which Reno keeps so narrow that it cuts messages in two (row latency 8 KiB).
 * So Reno takes over later. Any other choice of the administrator's stands. */
static bool uses_bbr(int socket)
{
    char name[16] = "";
    getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
    return strncmp(name, "bbr", 3) == 0;
}

static void destroy(struct tcp *tcp)
{
    events_remove(&foreground, &tcp->data);
    events_remove(&background, &tcp->hangup);
    close(tcp->data.descriptor);
    list_remove(&tcp->all);
    list_remove(&tcp->unflushed);
    list_remove(&tcp->leaving);
    if (tcp_state.latest == tcp)
        tcp_state.latest = NULL;
    transports.sockets--;
    tcp->link->tcp = NULL;
    tcp->link->is_borrowing = false;
    link_set_unconnected(tcp->link);
    free(tcp->input.bytes);
    free(tcp->output.bytes);
    free(tcp->sealed_input.bytes);
    free(tcp->sealed_output.bytes);
    records_stop(&tcp->records);
    free(tcp);
}

void tcp_drop(struct link *link)
{
    if (link->tcp)
        destroy(link->tcp);
}

static void lose(struct tcp *tcp, int error)
{
    struct link *link = tcp->link;
    char address[INET6_ADDRSTRLEN], *why;
    card_address_text(&tcp->address, address);
    if (IN6_IS_ADDR_UNSPECIFIED(&tcp->address))
        why = duplicate_text("on this host " ENDED_ABRUPTLY);
    else if (error == EBADMSG)
        why = format_text("at %s is cut off, since " RECORD_TAMPERED "; check that network", address);
    else if (error == ECONNRESET || error == EPIPE)
        why = format_text("at %s " ENDED_ABRUPTLY ". If it has not, the connection was cut on the network", address);
    else
        why = format_text("at %s no longer answers (%s); check that host and the network", address, reason_of(error));
    destroy(tcp);
    link_give_up(link, why);
    if (error == EBADMSG)
        link_hasten_loss(link);
}

/* Returns whether anything happened. The connection may be gone afterwards. */
static bool serve(struct tcp *tcp, uint32_t events)
{
    bool wrote = events & EPOLLOUT && tcp_write(tcp);
    int result = events == EPOLLOUT || tcp->got_goodbye ? TCP_NOTHING_READ : tcp_read(tcp);
    if (result == 0) {
        tcp_state.latest = tcp;
        tcp->last_commit = 0;
    }
    if (tcp->got_goodbye) {
        tcp->closing = true;
        wrote |= tcp_write(tcp);
        if (tcp->is_full) {
            tcp_update_watch(tcp);
            return wrote || result == 0;
        }
        struct link *link = tcp->link;
        destroy(tcp);
        transports.client->closed(link->peer);
        return true;
    }
    if (result > 0)
        lose(tcp, tcp->error && result != EBADMSG ? tcp->error : result);
    return wrote || result != TCP_NOTHING_READ;
}

static bool on_data(struct watch *watch, uint32_t events)
{
    return serve(CONTAINER_OF(watch, struct tcp, data), events);
}

static bool on_hangup(struct watch *watch, uint32_t events UNUSED)
{
    return serve(CONTAINER_OF(watch, struct tcp, hangup), EPOLLIN);
}

bool tcp_poll_latest(void)
{
    return serve(tcp_state.latest, tcp_state.latest->is_full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static int unacknowledged_bytes(const struct tcp *tcp)
{
    int bytes = 0;
    ioctl(tcp->data.descriptor, SIOCOUTQ, &bytes);
    return bytes;
}

/* Keepalive covers only idle connections, and the kernel retransmits for a quarter of an hour. */
static bool is_unanswered(const struct tcp *tcp)
{
    struct tcp_info info = {0};
    getsockopt(tcp->data.descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_last_ack_recv > UNANSWERED_LIMIT_MS &&
           (info.tcpi_retransmits >= KEEPALIVE_PROBES || info.tcpi_probes >= KEEPALIVE_PROBES);
}

static void check_health(struct timer *timer)
{
    LIST_FOR_EACH(link, &tcp_state.connections) {
        struct tcp *tcp = CONTAINER_OF(link, struct tcp, all);
        tcp->is_unconfirmed = tcp->is_unconfirmed && unacknowledged_bytes(tcp) > 0;
        if (tcp->is_unconfirmed && is_unanswered(tcp))
            lose(tcp, ETIMEDOUT);
    }
    if (!list_is_empty(&tcp_state.connections))
        timer_set(timer, CHECK_SECONDS * SECOND);
}

void tcp_adopt(struct link *link, int socket, const struct session_keys *keys)
{
    struct tcp *tcp = allocate_zeroed(1, sizeof *tcp);
    tcp->link = link;
    records_start(&tcp->records, keys);
    tcp->data = (struct watch){socket, on_data};
    tcp->hangup = (struct watch){socket, on_hangup};
    union socket_address address = {.v6 = {0}};
    getpeername(socket, &address.any, &(socklen_t){sizeof address});
    tcp->address = card_address_of(&address);
    list_init(&tcp->unflushed);
    list_init(&tcp->leaving);
    tcp_configure(socket);
    tcp->bytes_until_reno = uses_bbr(socket) ? BBR_BYTES : 0;
    events_add(&foreground, &tcp->data, EPOLLIN);
    events_add(&background, &tcp->hangup, EPOLLRDHUP);
    if (list_is_empty(&tcp_state.connections))
        timer_set(&tcp_state.health_check, CHECK_SECONDS * SECOND);
    list_append(&tcp_state.connections, &tcp->all);
    transports.sockets++;
    link->tcp = tcp;
    if (!link->route)
        link->transport = &tcp_transport;
    activity_announce(CONNECTION_MADE, link->peer);
}

static bool is_delivered(const struct tcp *tcp)
{
    return !tcp->is_full && unacknowledged_bytes(tcp) == 0;
}

static void check_delivery(struct timer *timer)
{
    LIST_FOR_EACH(link, &tcp_state.leaving)
        if (is_delivered(CONTAINER_OF(link, struct tcp, leaving)))
            list_leave(link);
    if (!list_is_empty(&tcp_state.leaving))
        timer_set(timer, DELIVERY_CHECK_MS * MILLISECOND);
}

void tcp_take_leave(struct link *link)
{
    tcp_hang_up(link);
    if (is_delivered(link->tcp) || !list_is_empty(&link->tcp->leaving))
        return;
    list_append(&tcp_state.leaving, &link->tcp->leaving);
    if (!timer_is_set(&tcp_state.delivery_check))
        timer_set(&tcp_state.delivery_check, DELIVERY_CHECK_MS * MILLISECOND);
}

void tcp_stop(void)
{
    LIST_FOR_EACH(link, &tcp_state.connections) {
        struct tcp *tcp = CONTAINER_OF(link, struct tcp, all);
        if (tcp->lent_bytes || tcp->landing) /* The program has abandoned that memory. */
            destroy(tcp);
        else
            tcp_hang_up(tcp->link);
    }
    while (!list_is_empty(&tcp_state.connections)) {
        events_dispatch(&foreground);
        LIST_FOR_EACH(link, &tcp_state.connections) {
            struct tcp *tcp = CONTAINER_OF(link, struct tcp, all);
            if (is_delivered(tcp) || is_unanswered(tcp))
                destroy(tcp);
        }
        if (!list_is_empty(&tcp_state.connections))
            events_wait(&foreground, DELIVERY_CHECK_MS);
    }
    timer_cancel(&tcp_state.health_check);
    timer_cancel(&tcp_state.delivery_check);
    while (tcp_state.spare_count)
        free(tcp_state.spare_buffers[--tcp_state.spare_count]);
}
