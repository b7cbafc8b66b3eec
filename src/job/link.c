/* Sends and receives control messages as packets, each with at most one descriptor. */
#include "job/link.h"

#include "net/socket.h"

#include <errno.h>

bool link_send(int link, struct control_message packet, int descriptor)
{
    struct control_buffer buffer;
    return socket_send(link, buffer.wire, control_encode(packet, &buffer), descriptor, 0) >= 0;
}

bool link_receive(int link, struct control_buffer *buffer, int *descriptor)
{
    ssize_t length = socket_receive(link, buffer->wire, sizeof buffer->wire - 1, descriptor, 0);
    if (length < 0)
        return false;
    if (control_parse(buffer->wire, (size_t)length, CONTROL_BYTES_LIMIT, &buffer->message) != PARSE_DONE) {
        errno = length == 0 ? ECONNRESET : EPROTO;
        return false;
    }
    if (descriptor && *descriptor == LOST_DESCRIPTOR) {
        errno = EMFILE;
        return false;
    }
    buffer->wire[CONTROL_HEADER_BYTES + buffer->message.length] = '\0';
    return true;
}
