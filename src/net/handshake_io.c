/* The socket calls of a handshake. */
#include "net/handshake_io.h"

#include "net/socket.h"

#include <errno.h>

int handshake_read(struct handshake *handshake, int socket, int *descriptor)
{
    char bytes[sizeof *handshake];
    ssize_t count = socket_receive(socket, bytes, handshake_wanted(handshake),
                                   descriptor && *descriptor < 0 ? descriptor : NULL, MSG_DONTWAIT);
    if (count > 0)
        return handshake_receive(handshake, bytes, (size_t)count);
    return count == 0 ? ECONNRESET : errno == EAGAIN ? 0 : errno;
}

void handshake_write(struct handshake *handshake, int socket, int descriptor)
{
    size_t length = handshake->output_bytes;
    handshake->output_bytes = 0;
    /* Descriptors in flight are limited, and the connection works without this one. */
    if (length && socket_send(socket, handshake->output, length, descriptor, MSG_DONTWAIT) < 0 && descriptor >= 0)
        socket_send(socket, handshake->output, length, NO_DESCRIPTOR, MSG_DONTWAIT);
}

void handshake_write_verdict(int socket, enum handshake_verdict verdict)
{
    socket_send(socket, &(uint8_t){(uint8_t)verdict}, 1, NO_DESCRIPTOR, MSG_DONTWAIT);
}
