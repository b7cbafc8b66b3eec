/* The listening side. Whoever connects is a visitor until it has proved itself, and can cost only a bounded amount. */
#include "transport/connect/listener.h"

#include "base/diagnostic.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/settings.h"
#include "net/events.h"
#include "net/local_socket.h"
#include "transport/connect/dial.h"
#include "transport/connect/handshake.h"
#include "transport/shm/pair.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Of visitors that have not named this process. Of those that have, there may be one more for each rank of the job. The
 * oldest makes way for the next, and a real peer tries again. */
enum { VISITORS_LIMIT = 128 };

struct visitor {
    struct list link;
    struct watch watch;
    bool challenged;
    struct handshake handshake;
    uint8_t proof[PROOF_BYTES];
};

static struct {
    struct card *card; /* null while this process does not listen */
    struct watch tcp, local;
    struct list nameless, challenged;
    int nameless_count, challenged_count;
} listener;

/* Returns its socket. */
static int forget(struct visitor *visitor)
{
    int socket = visitor->watch.descriptor;
    events_remove(&background, &visitor->watch);
    list_remove(&visitor->link);
    --*(visitor->challenged ? &listener.challenged_count : &listener.nameless_count);
    if (visitor->handshake.descriptor >= 0)
        close(visitor->handshake.descriptor);
    free(visitor);
    return socket;
}

static void dismiss_oldest(struct list *visitors)
{
    int socket = forget(CONTAINER_OF(visitors->next, struct visitor, link));
    handshake_write(socket, &(char){VERDICT_LATER}, 1, -1);
    close(socket);
}

static void admit(struct visitor *visitor)
{
    int peer = peer_with_identity(visitor->handshake.hello.dialer);
    struct link *link = peer < 0 || peer == job.rank ? NULL : transports.client->link_of(peer);
    bool accepted = link && dial_give_way(link);
    struct pair *pair =
        accepted && visitor->handshake.descriptor >= 0 ? pair_join(visitor->handshake.descriptor) : NULL;
    int socket = forget(visitor);
    if (link)
        handshake_write(socket, &(char){pair ? VERDICT_SHARED : accepted ? VERDICT_ACCEPTED : VERDICT_LATER}, 1, -1);
    if (pair)
        pair_adopt(pair, link, socket);
    else if (accepted)
        tcp_adopt(link, socket);
    else
        close(socket);
}

static bool on_visitor(struct watch *watch, uint32_t events UNUSED)
{
    struct visitor *visitor = CONTAINER_OF(watch, struct visitor, watch);
    struct handshake *handshake = &visitor->handshake;
    int error = visitor->challenged
                    ? handshake_read(handshake, watch->descriptor, visitor->proof, PROOF_BYTES)
                    : handshake_read(handshake, watch->descriptor, &handshake->hello, sizeof handshake->hello);
    if (error == READ_INCOMPLETE)
        return false;
    if (!error && visitor->challenged && handshake_is_proof(handshake, listener.card->key, BY_DIALER, visitor->proof)) {
        admit(visitor);
    } else if (!error && !visitor->challenged && handshake_answer(handshake, listener.card)) {
        handshake_write(watch->descriptor, &handshake->challenge, sizeof handshake->challenge, -1);
        if (listener.challenged_count == VISITORS_LIMIT + job.size)
            dismiss_oldest(&listener.challenged);
        visitor->challenged = true;
        listener.nameless_count--;
        listener.challenged_count++;
        list_remove(&visitor->link);
        list_append(&listener.challenged, &visitor->link);
    } else {
        close(forget(visitor));
    }
    return true;
}

static bool on_listener(struct watch *watch, uint32_t events UNUSED)
{
    int socket = watch == &listener.local ? local_accept(watch->descriptor, SOCK_NONBLOCK)
                                          : accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE) && !more_descriptors()) {
        if (!listener.nameless_count && !listener.challenged_count)
            required(socket, "accept a connection from another rank");
        dismiss_oldest(listener.nameless_count ? &listener.nameless : &listener.challenged);
    }
    if (socket < 0)
        return false;
    if (listener.nameless_count == VISITORS_LIMIT)
        dismiss_oldest(&listener.nameless);
    struct visitor *visitor = allocate_zeroed(1, sizeof *visitor);
    visitor->watch = (struct watch){socket, on_visitor};
    visitor->handshake.descriptor = -1;
    list_append(&listener.nameless, &visitor->link);
    listener.nameless_count++;
    events_add(&background, &visitor->watch, EPOLLIN);
    return true;
}

/* One socket serves IPv4 and IPv6, unless the kernel has no IPv6. */
static int open_socket(struct in6_addr *any)
{
    int socket_ = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *any = in6addr_any;
    if (socket_ >= 0) {
        setsockopt(socket_, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    } else {
        socket_ = required(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a TCP socket");
        any->s6_addr[10] = any->s6_addr[11] = 0xff;
    }
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return socket_;
}

static bool listen_on(int port)
{
    struct in6_addr any;
    union socket_address address;
    listener.tcp.descriptor = open_socket(&any);
    socklen_t length = card_socket_address(&any, (uint16_t)port, &address);
    if (bind(listener.tcp.descriptor, &address.any, length) != 0 || listen(listener.tcp.descriptor, SOMAXCONN) != 0) {
        if (errno != EADDRINUSE)
            required(-1, "listen for other ranks; check the setting ports");
        close(listener.tcp.descriptor);
        return false;
    }
    required(getsockname(listener.tcp.descriptor, &address.any, &length), "read the port that this rank listens on");
    listener.card->port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    return true;
}

/* The ranks of a host start at different ports, so that few of them collide. */
static void listen_in_range(void)
{
    int first = settings.ports.first, count = settings.ports.last - first + 1;
    for (int i = 0; i < count; i++)
        if (listen_on(first + (job.local_rank + i) % count))
            return;
    die("every TCP port from %d to %d is in use, and each rank of this host needs one; widen the setting ports", first,
        settings.ports.last);
}

static void listen_locally(void)
{
    char name[CARD_LOCAL_NAME_BYTES];
    int local =
        required(local_listen(card_local_name(listener.card, name), SOCK_STREAM | SOCK_NONBLOCK), "open a Unix socket");
    listener.local = (struct watch){local, on_listener};
    events_add(&background, &listener.local, EPOLLIN);
}

void listener_open(struct card *card)
{
    if (listener.card)
        return;
    listener.card = card;
    listener.tcp = (struct watch){-1, on_listener};
    list_init(&listener.nameless);
    list_init(&listener.challenged);
    listen_locally();
    if (settings.transports & (TRANSPORT_TCP | TRANSPORT_FABRIC)) {
        card_list_addresses(card);
        if (!card->port || !listen_on(card->port))
            listen_in_range();
        events_add(&background, &listener.tcp, EPOLLIN);
    }
}

void listener_close(void)
{
    if (!listener.card)
        return;
    while (listener.nameless_count + listener.challenged_count)
        dismiss_oldest(listener.nameless_count ? &listener.nameless : &listener.challenged);
    if (listener.tcp.descriptor >= 0)
        close(listener.tcp.descriptor);
    close(listener.local.descriptor);
    listener.card = NULL;
}
