/* Listens for other ranks and external peers, and gives each proved connection to its peer's link. */
#include "transport/connect/listener.h"

#include "base/diagnostic.h"
#include "base/settings.h"
#include "net/acceptor.h"
#include "net/events.h"
#include "net/handshake_io.h"
#include "net/local_socket.h"
#include "net/socket.h"
#include "transport/connect/dial.h"
#include "transport/core/external_keys.h"
#include "transport/shm/pair.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(struct identity) == HANDSHAKE_NAME_BYTES, "an identity is a name in the handshake");

static struct {
    bool is_open;
    struct watch tcp, local;
    struct acceptor acceptor;
} listener;

static struct identity dialer_of(const struct handshake_hello *hello)
{
    struct identity dialer;
    memcpy(&dialer, hello->dialer, sizeof dialer);
    return dialer;
}

static bool choose_key(const struct handshake_hello *hello, uint8_t key[static KEY_BYTES])
{
    if (!job_id_equals(dialer_of(hello).job, job.id))
        return external_key_of_caller(hello->public_key, key);
    memcpy(key, listener.acceptor.key, KEY_BYTES);
    return true;
}

/* On a Unix socket, the dialer may have passed a segment for the pair. If it cannot be mapped, the socket itself
 * carries the frames. */
static void admit(struct acceptor *acceptor UNUSED, int socket, const struct handshake *handshake, int segment)
{
    int peer = peer_with_identity(dialer_of(&handshake->hello));
    if (peer_is_external(peer) && !external_peer_bind(peer, handshake->hello.public_key))
        peer = -1;
    struct link *link = peer < 0 || peer == job.rank ? NULL : transports.client->link_of(peer);
    bool accepted = link && dial_give_way(link);
    struct pair *pair = accepted && segment >= 0 ? pair_join(segment) : NULL;
    if (link)
        handshake_write_verdict(socket, pair ? HANDSHAKE_SHARED : accepted ? HANDSHAKE_ACCEPTED : HANDSHAKE_LATER);
    if (pair)
        pair_adopt(pair, link, socket);
    else if (accepted)
        tcp_adopt(link, socket, &handshake->keys);
    else
        close(socket);
}

static bool on_call(struct watch *watch, uint32_t events UNUSED)
{
    int socket = watch == &listener.local ? local_accept(watch->descriptor, SOCK_NONBLOCK)
                                          : accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0 && watch == &listener.tcp)
        cipher_load_late();
    if (!acceptor_take(&listener.acceptor, socket))
        or_die(socket, "accept a connection from another rank");
    return socket >= 0;
}

/* The ranks of a host start at different ports of the range, so that few of them collide. */
static int listen_on_tcp(uint16_t *port)
{
    int first = settings.ports.first, last = settings.ports.last;
    int socket = socket_listen_anywhere(first, last, job.local_rank, port);
    if (socket < 0 && errno == EADDRINUSE)
        die("every TCP port from %d to %d is in use, and each rank of this host needs one%s; widen the setting ports",
            first, last, settings.fault_tolerance ? ", or two with fault tolerance but no mpiexec" : "");
    return or_die(socket, errno == EMFILE ? "open a TCP socket" : "listen for other ranks; check the setting ports");
}

void listener_open(struct card *card)
{
    if (listener.is_open)
        return;
    listener.is_open = true;
    listener.tcp = (struct watch){-1, on_call};
    listener.acceptor = (struct acceptor){&background,     card->key,
                                          &card->identity, .expected_callers = job.size,
                                          .admit = admit,  .choose_key = choose_key};
    acceptor_open(&listener.acceptor);
    char name[CARD_LOCAL_NAME_BYTES];
    int local = or_die(local_listen(card_local_name(card, name), SOCK_STREAM | SOCK_NONBLOCK), "open a Unix socket");
    listener.local = (struct watch){local, on_call};
    events_add(&background, &listener.local, EPOLLIN);
    if (settings.transports & (TRANSPORT_TCP | TRANSPORT_FABRIC)) {
        card_list_addresses(card);
        listener.tcp.descriptor = listen_on_tcp(&card->port);
        events_add(&background, &listener.tcp, EPOLLIN);
    }
}

static void stop_listening(struct watch *watch)
{
    events_remove(&background, watch);
    close(watch->descriptor);
}

void listener_close(void)
{
    if (!listener.is_open)
        return;
    acceptor_close(&listener.acceptor);
    if (listener.tcp.descriptor >= 0)
        stop_listening(&listener.tcp);
    stop_listening(&listener.local);
    listener.is_open = false;
}
