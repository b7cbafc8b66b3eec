/* Passing descriptors, waiting, keepalive, listening within a range of ports, and this host's addresses. */
#include "net/socket.h"

#include "base/clock.h"
#include "base/compiler.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* Its length is not padded with CMSG_SPACE, which would leave a sender room for a second descriptor. */
union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_LEN(sizeof(int))];
};

ssize_t socket_send(int socket, const void *bytes, size_t length, int descriptor, int flags)
{
    union one_descriptor rights = {.header = {sizeof rights.bytes, SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)bytes, length}, .msg_iovlen = 1, .msg_control = &rights};
    packet.msg_controllen = descriptor >= 0 ? sizeof rights.bytes : 0;
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, flags | MSG_NOSIGNAL));
}

ssize_t socket_receive(int socket, void *bytes, size_t length, int *descriptor, int flags)
{
    union one_descriptor rights = {.header = {.cmsg_len = 0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){bytes, length}, .msg_iovlen = 1, .msg_control = &rights};
    packet.msg_controllen = descriptor ? sizeof rights.bytes : 0;
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, flags | MSG_CMSG_CLOEXEC));
    if (descriptor && rights.header.cmsg_len == sizeof rights.bytes && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(&rights.header), sizeof *descriptor);
    else if (descriptor)
        *descriptor = packet.msg_flags & MSG_CTRUNC ? LOST_DESCRIPTOR : NO_DESCRIPTOR;
    return count;
}

bool socket_await(int socket, short events, int64_t deadline)
{
    for (;;) {
        int64_t left = max64(0, deadline - clock_nanoseconds()) / MILLISECOND;
        int ready = poll(&(struct pollfd){socket, events, 0}, 1, (int)min64(left, INT_MAX));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0;
        if (left == 0) {
            errno = ETIMEDOUT;
            return false;
        }
    }
}

int socket_error(int socket)
{
    int error = 0;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

int socket_discard(int socket, int error)
{
    close(socket);
    errno = error;
    return -1;
}

static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

void socket_configure_tcp(int socket, int idle_seconds, int interval_seconds)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval_seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

static int listen_on_port(struct sockaddr *address, socklen_t length, int port)
{
    int listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, true);
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, false);
    /* Both families have the port in the same place. */
    memcpy((char *)address + offsetof(struct sockaddr_in, sin_port), &(in_port_t){htons((uint16_t)port)}, 2);
    if (bind(listener, address, length) || listen(listener, SOMAXCONN) || getsockname(listener, address, &length))
        return socket_discard(listener, errno);
    return listener;
}

int socket_listen(struct sockaddr *address, socklen_t length, int first_port, int last_port, int skip)
{
    for (int count = last_port - first_port + 1, tried = 0;;) {
        int listener = listen_on_port(address, length, first_port + (skip + tried) % count);
        if (listener >= 0 || errno != EADDRINUSE || ++tried >= count)
            return listener;
    }
}

int socket_listen_anywhere(int first_port, int last_port, int skip, uint16_t *port)
{
    struct sockaddr_in6 any = {.sin6_family = AF_INET6};
    int listener = socket_listen((struct sockaddr *)&any, sizeof any, first_port, last_port, skip);
    if (listener < 0 && errno != EADDRINUSE) {
        any.sin6_family = AF_INET;
        listener = socket_listen((struct sockaddr *)&any, sizeof any, first_port, last_port, skip);
    }
    *port = ntohs(any.sin6_port);
    return listener;
}

bool address_is_own(const struct ifaddrs *interfaces, const char *address)
{
    struct in6_addr bytes;
    bool is_v6 = strchr(address, ':');
    int family = is_v6 ? AF_INET6 : AF_INET;
    if (inet_pton(family, address, &bytes) != 1)
        return false;
    size_t offset = is_v6 ? offsetof(struct sockaddr_in6, sin6_addr) : offsetof(struct sockaddr_in, sin_addr);
    size_t length = is_v6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == family &&
            memcmp((const char *)each->ifa_addr + offset, &bytes, length) == 0)
            return true;
    return false;
}
