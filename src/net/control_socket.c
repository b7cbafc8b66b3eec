/* Sending and receiving control messages on a stream, and calling a server. */
#include "net/control_socket.h"

#include "base/clock.h"
#include "base/reason.h"
#include "net/handshake_io.h"
#include "net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    KEEPALIVE_SECONDS = 5,
    SILENCE_LIMIT_MS = (1 + KEEPALIVE_PROBES) * KEEPALIVE_SECONDS * 1000,
    REDIAL_MICROSECONDS = 20000,
    UNREAD_BYTES = 32 << 10 /* what a stopped reader's kernel still accepts: half of its first window */
};

bool control_send(int socket, struct control_message message)
{
    struct control_buffer buffer;
    for (size_t total = control_encode(message, &buffer), done = 0; done < total;) {
        ssize_t count = send(socket, buffer.wire + done, total - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN || !socket_await(socket, POLLOUT, INT64_MAX))
            return false;
    }
    return true;
}

const struct control_message *control_read(int socket, struct control_buffer *buffer)
{
    enum parse_result result;
    while ((result = control_parse(buffer->wire, buffer->filled, CONTROL_BYTES_LIMIT, &buffer->message)) ==
           PARSE_MORE) {
        size_t missing = CONTROL_HEADER_BYTES + buffer->message.length - buffer->filled;
        ssize_t count = recv(socket, buffer->wire + buffer->filled, missing, MSG_DONTWAIT);
        if (count == 0)
            errno = ECONNRESET;
        if (count <= 0)
            return NULL;
        buffer->filled += (size_t)count;
    }
    if (result == PARSE_WRONG) {
        errno = EPROTO;
        return NULL;
    }
    buffer->wire[buffer->filled] = '\0';
    buffer->filled = 0;
    return &buffer->message;
}

const struct control_message *control_receive(int socket, struct control_buffer *buffer, int64_t deadline)
{
    for (buffer->filled = 0; !control_read(socket, buffer);)
        if (errno != EAGAIN || !socket_await(socket, POLLIN, deadline))
            return NULL;
    return &buffer->message;
}

void control_tune(int socket)
{
    socket_configure_tcp(socket, KEEPALIVE_SECONDS, KEEPALIVE_SECONDS);
    /* Keepalive covers only an idle connection. */
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){SILENCE_LIMIT_MS}, sizeof(int));
}

void control_allow_backlog(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));
}

void control_count_sent(int socket, size_t *sent_bytes, size_t length)
{
    if (*sent_bytes <= UNREAD_BYTES && (*sent_bytes += CONTROL_HEADER_BYTES + length) > UNREAD_BYTES)
        control_allow_backlog(socket);
}

static char version_mismatch[VERSION_MISMATCH_BYTES];

/* Returns 0 or an errno. */
static int shake_hands(int socket, const uint8_t *key, int64_t deadline)
{
    struct handshake handshake;
    int error = 0;
    handshake_start_dialer(&handshake, key, NULL, NULL);
    while (!error && handshake.stage != HANDSHAKE_DONE) {
        handshake_write(&handshake, socket, NO_DESCRIPTOR);
        error = socket_await(socket, POLLIN, deadline) ? handshake_read(&handshake, socket, NULL) : errno;
    }
    if (error == EPROTONOSUPPORT)
        handshake_version_mismatch(&handshake, version_mismatch);
    return error;
}

static int dial_once(const struct addrinfo *address, const uint8_t *key, int64_t deadline)
{
    int connection = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return -1;
    control_tune(connection);
    bool is_started = connect(connection, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
    int error = is_started && socket_await(connection, POLLOUT, deadline) ? socket_error(connection) : errno;
    if (!error && key)
        error = shake_hands(connection, key, deadline);
    return error ? socket_discard(connection, error == EPIPE || error == EBUSY ? ECONNRESET : error) : connection;
}

/* A server with many unproved callers evicts the oldest, which can be this one. */
static int dial_address(const struct addrinfo *address, const uint8_t *key)
{
    int64_t deadline = clock_nanoseconds() + CONTROL_TIMEOUT_SECONDS * SECOND;
    int connection;
    while ((connection = dial_once(address, key, deadline)) < 0 && errno == ECONNRESET &&
           clock_nanoseconds() < deadline)
        usleep(REDIAL_MICROSECONDS);
    return connection;
}

int control_dial(const char *host, const char *port, const uint8_t *key)
{
    struct addrinfo *found;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found)) {
        errno = ENXIO;
        return -1;
    }
    int connection = -1;
    for (const struct addrinfo *each = found; each && connection < 0; each = each->ai_next)
        connection = dial_address(each, key);
    int error = errno;
    freeaddrinfo(found);
    errno = error;
    return connection;
}

const char *control_dial_reason(int error)
{
    return error == EPROTONOSUPPORT && *version_mismatch ? version_mismatch : reason_of(error);
}
