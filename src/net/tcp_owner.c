/* One question to the kernel's sock_diag. */
#include "net/tcp_owner.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <unistd.h>

bool tcp_describe(uint8_t family, struct inet_diag_sockid id, struct inet_diag_msg *description)
{
    id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 socket;
    } question = {{.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                  {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .id = id}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } answer;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool known = write(kernel, &question, sizeof question) > 0 &&
                 read(kernel, &answer, sizeof answer) == sizeof answer &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    if (known)
        *description = answer.socket;
    return known;
}

bool tcp_peer_is_own(int connection)
{
    struct sockaddr_in own = {0}, peer = {0};
    struct inet_diag_msg other;
    if (getsockname(connection, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0 ||
        getpeername(connection, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    struct inet_diag_sockid id = {
        peer.sin_port, own.sin_port, {peer.sin_addr.s_addr}, .idiag_dst = {own.sin_addr.s_addr}};
    /* A socket that has been closed shows as root's. */
    return tcp_describe(AF_INET, id, &other) && other.idiag_state == TCP_ESTABLISHED && other.idiag_uid == geteuid();
}
