/* What a rank and its agent both need in order to talk. */
#include "job/link.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool link_send(int link, struct control_message packet, int descriptor)
{
    struct control_buffer buffer;
    struct iovec bytes = {buffer.wire, control_encode(packet, &buffer)};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    union descriptor_message control = {.space = {0}};
    if (descriptor >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(link, &message, MSG_NOSIGNAL)) >= 0;
}

bool link_receive(int link, struct control_buffer *buffer, int *descriptor)
{
    struct iovec bytes = {buffer->wire, sizeof buffer->wire - 1};
    union descriptor_message control;
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (descriptor) {
        *descriptor = -1;
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(link, &message, MSG_CMSG_CLOEXEC));
    if (length < 0)
        return false;
    if (control_parse(buffer->wire, (size_t)length, CONTROL_BYTES_LIMIT, &buffer->message) != PARSE_DONE) {
        errno = length == 0 ? ECONNRESET : EPROTO;
        return false;
    }
    if (message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return false;
    }
    buffer->wire[CONTROL_HEADER_BYTES + buffer->message.length] = '\0';
    if (descriptor && CMSG_FIRSTHDR(&message))
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    return true;
}

pid_t link_peer(int link)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() ? peer.pid : -1;
}
