/* Sending and receiving control messages on a stream, and calling a server. */
#include "net/control_socket.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/text.h"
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

struct control_stream control_adopt(int socket, const struct handshake *handshake)
{
    struct control_stream stream = {socket, allocate(1, sizeof *stream.records)};
    record_socket_start(stream.records, &handshake->keys);
    return stream;
}

void control_close(struct control_stream *stream)
{
    if (stream->socket >= 0)
        close(stream->socket);
    if (stream->records)
        record_socket_stop(stream->records);
    free(stream->records);
    *stream = control_plain(-1);
}

bool control_send_bytes(struct control_stream stream, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = record_send(stream.records, stream.socket, bytes + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN || !socket_await(stream.socket, POLLOUT, INT64_MAX))
            return false;
    }
    return true;
}

bool control_send(struct control_stream stream, struct control_message message)
{
    struct control_buffer buffer;
    return control_send_bytes(stream, buffer.wire, control_encode(message, &buffer));
}

static void break_off(int socket, const char *why)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char peer[NI_MAXHOST] = "another host";
    if (getpeername(socket, (struct sockaddr *)&address, &length) == 0)
        getnameinfo((struct sockaddr *)&address, length, peer, sizeof peer, NULL, 0, NI_NUMERICHOST);
    const char *ipv4 = text_after(peer, "::ffff:");
    report("the connection with %s has ended: %s", ipv4 ? ipv4 : peer, why);
    shutdown(socket, SHUT_RDWR);
}

size_t control_read_bytes(struct control_stream stream, char *bytes, size_t limit)
{
    ssize_t count = record_receive(stream.records, stream.socket, bytes, limit);
    if (count > 0)
        return (size_t)count;
    int error = count ? errno : ECONNRESET;
    if (error == EBADMSG)
        break_off(stream.socket, RECORD_TAMPERED);
    else if (count && error == ECONNRESET && stream.records && stream.records->input.done)
        break_off(stream.socket, "it was cut off in the middle of a message");
    errno = error;
    return 0;
}

const struct control_message *control_read(struct control_stream stream, struct control_buffer *buffer)
{
    enum parse_result result;
    while ((result = control_parse(buffer->wire, buffer->filled, CONTROL_BYTES_LIMIT, &buffer->message)) ==
           PARSE_MORE) {
        size_t missing = CONTROL_HEADER_BYTES + buffer->message.length - buffer->filled;
        size_t count = control_read_bytes(stream, buffer->wire + buffer->filled, missing);
        if (!count)
            return NULL;
        buffer->filled += count;
    }
    if (result == PARSE_WRONG) {
        errno = EPROTO;
        return NULL;
    }
    buffer->wire[buffer->filled] = '\0';
    buffer->filled = 0;
    return &buffer->message;
}

const struct control_message *control_receive(struct control_stream stream, struct control_buffer *buffer,
                                              int64_t deadline)
{
    for (buffer->filled = 0; !control_read(stream, buffer);)
        if (errno != EAGAIN || !socket_await(stream.socket, POLLIN, deadline))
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
static int shake_hands(struct control_stream *stream, const uint8_t *key, int64_t deadline)
{
    struct handshake handshake;
    int socket = stream->socket, error = 0;
    handshake_start_dialer(&handshake, key, NULL, NULL);
    while (!error && handshake.stage != HANDSHAKE_DONE) {
        handshake_write(&handshake, socket, NO_DESCRIPTOR);
        error = socket_await(socket, POLLIN, deadline) ? handshake_read(&handshake, socket, NULL) : errno;
    }
    if (error == EPROTONOSUPPORT)
        handshake_version_mismatch(&handshake, version_mismatch);
    if (!error)
        *stream = control_adopt(socket, &handshake);
    return error;
}

static struct control_stream dial_once(const struct addrinfo *address, const uint8_t *key, int64_t deadline)
{
    int connection = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct control_stream stream = {.socket = connection};
    if (connection < 0)
        return stream;
    control_tune(connection);
    bool is_started = connect(connection, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
    int error = is_started && socket_await(connection, POLLOUT, deadline) ? socket_error(connection) : errno;
    if (!error && key)
        error = shake_hands(&stream, key, deadline);
    if (error)
        stream.socket = socket_discard(connection, error == EPIPE || error == EBUSY ? ECONNRESET : error);
    return stream;
}

/* A server with many unproved callers evicts the oldest, which can be this one. */
static struct control_stream dial_address(const struct addrinfo *address, const uint8_t *key)
{
    int64_t deadline = clock_nanoseconds() + CONTROL_TIMEOUT_SECONDS * SECOND;
    struct control_stream stream;
    while ((stream = dial_once(address, key, deadline)).socket < 0 && errno == ECONNRESET &&
           clock_nanoseconds() < deadline)
        usleep(REDIAL_MICROSECONDS);
    return stream;
}

struct control_stream control_dial(const char *host, const char *port, const uint8_t *key)
{
    struct control_stream stream = {.socket = -1};
    struct addrinfo *found;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found)) {
        errno = ENXIO;
        return stream;
    }
    for (const struct addrinfo *each = found; each && stream.socket < 0; each = each->ai_next)
        stream = dial_address(each, key);
    int error = errno;
    freeaddrinfo(found);
    errno = error;
    return stream;
}

const char *control_reason(int error)
{
    if (error == EBADMSG)
        return RECORD_TAMPERED;
    return error == EPROTONOSUPPORT && *version_mismatch ? version_mismatch : reason_of(error);
}
