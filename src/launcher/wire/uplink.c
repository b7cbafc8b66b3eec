/* Notices that ssh's connection to the parent is cut, which sshd would take a quarter of an hour for. A silent parent
 * proves nothing, since mpiexec may be stopped. So this sends heartbeats, and asks the kernel whether they are
 * acknowledged. */
#include "launcher/wire/channel.h"
#include "launcher/wire/loop.h"
#include "net/tcp_owner.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BEAT_MS = 3000, BEATS_UNANSWERED = 6 }; /* about as long as a control socket waits for a silent host */
enum { RETRANSMISSIONS = 4 };                  /* more in a row than a lossy link causes */
enum { SILENCE_MS = 20000 };                   /* as long as keepalive takes */

bool uplink_is_silent(int socket)
{
    struct tcp_info state;
    return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state}) == 0 &&
           state.tcpi_retransmits >= RETRANSMISSIONS && state.tcpi_last_ack_recv >= SILENCE_MS;
}

/* Returns the family, or 0. */
static uint8_t parse_endpoint(const char *host, const char *port, uint32_t address[4], uint16_t *number)
{
    struct addrinfo *found;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV}, &found) != 0)
        return 0;
    const struct sockaddr_in *four = (void *)found->ai_addr;
    const struct sockaddr_in6 *six = (void *)found->ai_addr;
    uint8_t family = (uint8_t)found->ai_family;
    if (family == AF_INET)
        address[0] = four->sin_addr.s_addr;
    else
        memcpy(address, &six->sin6_addr, sizeof six->sin6_addr);
    *number = family == AF_INET ? four->sin_port : six->sin6_port;
    freeaddrinfo(found);
    return family;
}

static struct inet_diag_sockid ends; /* of sshd's connection */
static uint8_t family;

/* Since the last acknowledgement. */
static int count_retransmissions(void)
{
    struct inet_diag_msg connection;
    return tcp_describe(family, ends, &connection) ? connection.idiag_retrans : 0;
}

static void on_beat(int descriptor UNUSED, short what UNUSED, void *argument)
{
    static int unanswered;
    struct channel *parent = argument;
    if (parent->records)
        return;
    int retransmissions = count_retransmissions();
    unanswered = retransmissions ? unanswered + 1 : 0;
    if (unanswered >= BEATS_UNANSWERED && retransmissions >= RETRANSMISSIONS) {
        channel_stop(parent);
        parent->lose(parent, "cannot be reached");
    }
    channel_send(parent, (struct control_message){.kind = CONTROL_BEAT});
}

void uplink_watch(struct channel *parent)
{
    const char *connection = getenv("SSH_CONNECTION");
    char client[64], client_port[8], server[64], server_port[8];
    if (!connection || sscanf(connection, "%63s %7s %63s %7s", client, client_port, server, server_port) != 4)
        return;
    family = parse_endpoint(client, client_port, ends.idiag_dst, &ends.idiag_dport);
    if (parse_endpoint(server, server_port, ends.idiag_src, &ends.idiag_sport))
        loop_set_timer(event_new(loop, -1, EV_PERSIST, on_beat, parent), BEAT_MS);
}
