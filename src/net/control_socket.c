/* The caller's end of a stream of control messages. */
#include "net/control_socket.h"

#include "base/clock.h"
#include "base/random.h"
#include "net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    KEEPALIVE_SECONDS = 5,
    SILENCE_LIMIT_MS = (1 + KEEPALIVE_PROBES) * KEEPALIVE_SECONDS * 1000,
    REDIAL_MICROSECONDS = 20000,
    UNREAD_BYTES = 32 << 10 /* a kernel takes these for a stopped reader: they are half of its first window */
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

static bool await_connection(int socket, int64_t deadline)
{
    int error = 0;
    if (!socket_await(socket, POLLOUT, deadline))
        return false;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    errno = error;
    return !error;
}

static bool shake_hands(int socket, const uint8_t *key, int64_t deadline)
{
    struct control_hello hello = {.protocol = WIRE_PROTOCOL};
    random_fill(hello.nonce, NONCE_BYTES);
    struct control_buffer buffer;
    const struct control_message *answer = &buffer.message;
    if (!control_send(socket,
                      (struct control_message){CONTROL_HANDSHAKE, .bytes = (char *)&hello, .length = sizeof hello}) ||
        !control_receive(socket, &buffer, deadline))
        return false;
    const struct challenge *challenge = (const struct challenge *)answer->bytes;
    struct exchange_so_far exchange = {key, &hello, sizeof hello, challenge->nonce};
    if (answer->length != sizeof *challenge || !proof_holds(exchange, BY_LISTENER, challenge->proof)) {
        errno = answer->length == sizeof *challenge ? EKEYREJECTED : EPROTO;
        return false;
    }
    uint8_t proof[PROOF_BYTES];
    proof_make(exchange, BY_DIALER, proof);
    if (!control_send(socket,
                      (struct control_message){CONTROL_HANDSHAKE, .bytes = (char *)proof, .length = sizeof proof}) ||
        !control_receive(socket, &buffer, deadline))
        return false;
    errno = EUSERS;
    return answer->value;
}

static int dial_once(const struct addrinfo *address, const uint8_t *key, int64_t deadline)
{
    int line = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line < 0)
        return -1;
    control_tune(line);
    if ((connect(line, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS) &&
        await_connection(line, deadline) && (!key || shake_hands(line, key, deadline)))
        return line;
    int error = errno == EPIPE ? ECONNRESET : errno;
    close(line);
    errno = error;
    return -1;
}

/* A switchboard with many callers that have proved nothing drops the oldest, which can be this one. */
static int dial_address(const struct addrinfo *address, const uint8_t *key)
{
    int64_t deadline = clock_nanoseconds() + CONTROL_TIMEOUT_SECONDS * SECOND;
    int line;
    while ((line = dial_once(address, key, deadline)) < 0 && errno == ECONNRESET && clock_nanoseconds() < deadline)
        usleep(REDIAL_MICROSECONDS);
    return line;
}

int control_dial(const char *host, const char *port, const uint8_t *key)
{
    struct addrinfo *found;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found)) {
        errno = ENXIO;
        return -1;
    }
    int line = -1;
    for (const struct addrinfo *each = found; each && line < 0; each = each->ai_next)
        line = dial_address(each, key);
    int error = errno;
    freeaddrinfo(found);
    errno = error;
    return line;
}
