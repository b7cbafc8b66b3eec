/* Tries a host's addresses in turn, and again until the deadline. */
#include "bootstrap/survival/call.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/process.h"
#include "net/handshake_io.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    ATTEMPT_MS = 2000, /* the kernel repeats its first packet once in that time */
    PAUSE_MS = 100,
    PROBE_SECONDS = 3 /* a line and a further call time out before the transports' connections do */
};

static void hang_up(struct peer_call *call)
{
    if (call->watch.descriptor < 0)
        return;
    events_remove(call->events, &call->watch);
    close(call->watch.descriptor);
    call->watch.descriptor = -1;
}

/* Another job's listener may have taken the port. A dying process, or a busy listener, hangs up. */
static void on_failure(struct peer_call *call, int error)
{
    hang_up(call);
    call->was_refused |= error == ECONNREFUSED || error == EKEYREJECTED || error == EPROTO || error == EPROTONOSUPPORT;
    call->was_reset |= error == ECONNRESET || error == EPIPE || error == EBUSY;
    call->due = 0;
}

static bool on_socket(struct watch *watch, uint32_t events UNUSED)
{
    struct peer_call *call = CONTAINER_OF(watch, struct peer_call, watch);
    int socket = watch->descriptor;
    int error = call->is_connected ? handshake_read(&call->handshake, socket, NULL) : socket_error(socket);
    if (error) {
        on_failure(call, error);
    } else if (!call->key) {
        hang_up(call);
        call->outcome = CALL_ANSWERED;
    } else if (!call->is_connected) {
        call->is_connected = true;
        call->due = INT64_MAX;
        events_change(call->events, watch, EPOLLIN);
        handshake_start_dialer(&call->handshake, call->key, NULL, NULL);
        handshake_write(&call->handshake, socket, NO_DESCRIPTOR);
    } else if (call->handshake.stage != HANDSHAKE_DONE) {
        handshake_write(&call->handshake, socket, NO_DESCRIPTOR);
    } else {
        events_remove(call->events, watch);
        watch->descriptor = -1;
        call->stream = control_adopt(socket, &call->handshake);
        call->outcome = CALL_ANSWERED;
    }
    return true;
}

/* That this process has no descriptor left says nothing about the other. */
static void require_descriptor(void)
{
    if ((errno == EMFILE || errno == ENFILE) && !more_descriptors())
        or_die(-1, "watch over the other ranks");
}

static void try_address(struct peer_call *call, const struct addrinfo *address)
{
    int connection = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0) {
        require_descriptor();
        return;
    }
    socket_configure_tcp(connection, PROBE_SECONDS, PROBE_SECONDS);
    int silence_ms = (1 + KEEPALIVE_PROBES) * PROBE_SECONDS * 1000;
    setsockopt(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, &silence_ms, sizeof silence_ms);
    int error = connect(connection, address->ai_addr, address->ai_addrlen) == 0 ? EINPROGRESS : errno;
    call->watch.descriptor = connection;
    call->is_connected = false;
    call->due = clock_nanoseconds() + ATTEMPT_MS * MILLISECOND;
    events_add(call->events, &call->watch, EPOLLOUT);
    if (error != EINPROGRESS)
        on_failure(call, error);
}

static void try_unix(struct peer_call *call)
{
    call->stream = control_plain(local_dial(call->port, SOCK_STREAM | SOCK_NONBLOCK, 0));
    if (call->stream.socket >= 0)
        call->outcome = CALL_ANSWERED;
    else if (errno == ECONNREFUSED || errno == EACCES)
        call->outcome = CALL_REFUSED;
    else
        require_descriptor();
    call->due = clock_nanoseconds() + PAUSE_MS * MILLISECOND;
}

static void list_addresses(struct peer_call *call)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    if (!call->addresses && getaddrinfo(call->host, call->port, &hints, &call->addresses))
        call->addresses = NULL;
    call->next = call->addresses;
    call->was_reset = false;
}

void call_start(struct peer_call *call)
{
    call->watch = (struct watch){-1, on_socket};
    if (!call->is_unix)
        list_addresses(call);
}

enum call_outcome call_advance(struct peer_call *call)
{
    while (call->outcome == CALL_PENDING && clock_nanoseconds() >= call->due) {
        hang_up(call);
        if (call->is_unix) {
            try_unix(call);
        } else if (call->next) {
            const struct addrinfo *address = call->next;
            call->next = address->ai_next;
            try_address(call, address);
        } else if (call->was_reset || (!call->was_refused && clock_nanoseconds() < call->deadline)) {
            call->due = clock_nanoseconds() + (call->was_reset ? 1 : PAUSE_MS) * MILLISECOND;
            call->was_refused = false;
            list_addresses(call);
        } else {
            call->outcome = call->was_refused ? CALL_REFUSED : CALL_UNANSWERED;
        }
    }
    return call->outcome;
}

void call_end(struct peer_call *call)
{
    hang_up(call);
    if (call->addresses)
        freeaddrinfo(call->addresses);
    call->addresses = NULL;
}
