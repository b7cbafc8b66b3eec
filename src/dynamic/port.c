/* The server's side of a port: its queue of clients, and the accepts that wait for one. */
#include "dynamic/port.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "dynamic/port_wire.h"
#include "message/core/external_peers.h"
#include "message/core/loss.h"
#include "message/inspect/inspect.h"
#include "object/error.h"
#include "transport/core/external_keys.h"

#include <string.h>

/* After this long without an answer, the next client is invited too, so that a stopped one blocks nobody. */
enum { ANSWER_TIMEOUT = 50 * MILLISECOND };

enum client_stage { ARRIVING, QUEUED, INVITED, OVERDUE };

struct client {
    struct list link;
    struct connect_id id; /* with a reference to its peer */
    enum client_stage stage;
    struct roster roster;
};

struct pending_accept {
    struct list link;
    const struct roster *own;
    const struct deadline *deadline;
    struct comm *comm;
    struct client *client;
    int error;
    char *reason;
};

struct port {
    struct list link;
    uint64_t token;
    struct list clients, acceptors; /* the oldest first */
    struct timer invite_timer;
    int error; /* set by port_abandon */
    char *reason;
};

static struct list ports = LIST_EMPTY(ports);

static struct port *port_with(uint64_t token)
{
    LIST_FOR_EACH(link, &ports)
        if (CONTAINER_OF(link, struct port, link)->token == token)
            return CONTAINER_OF(link, struct port, link);
    return NULL;
}

static void drop_client(struct client *client)
{
    list_remove(&client->link);
    peer_release(client->id.peer);
    free(client->roster.members);
    free(client);
}

/* Invites the first client in the queue if an accept waits, and drops the dead ones ahead of it. */
static void invite_next(struct port *port)
{
    LIST_FOR_EACH(link, &port->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (peer_get(client->id.peer)->loss) {
            drop_client(client);
        } else if (client->stage == INVITED) {
            return;
        } else if (client->stage == QUEUED) {
            if (list_is_empty(&port->acceptors))
                return;
            client->stage = INVITED;
            port_send(client->id, PORT_INVITE, NULL, 0);
            timer_set(&port->invite_timer, ANSWER_TIMEOUT);
            return;
        }
    }
}

static void on_invite_timeout(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, invite_timer);
    LIST_FOR_EACH(link, &port->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->stage == INVITED)
            client->stage = OVERDUE;
    }
    invite_next(port);
}

static void on_hello(const struct active_message *message)
{
    struct port_hello hello;
    if (message->length != sizeof hello)
        return;
    memcpy(&hello, message->payload, sizeof hello);
    if (hello.card.address_count > CARD_ADDRESSES || !identity_equals(hello.card.identity, identity_of(message->peer)))
        return;
    struct connect_id id = {external_peer_add(&hello.card), message->subject};
    if (id.peer < 0)
        return;
    struct port *port = port_with(hello.token);
    if (port && !port->error) {
        struct client *client = allocate_zeroed(1, sizeof *client);
        client->id = id;
        list_append(&port->clients, &client->link);
    } else {
        port_send(id, PORT_REFUSE, NULL, 0);
        peer_release(id.peer);
    }
}

static void on_confirmation(struct port *port, struct client *client)
{
    if (list_is_empty(&port->acceptors)) {
        client->stage = QUEUED;
        port_send(client->id, PORT_DEFER, NULL, 0);
        return;
    }
    struct pending_accept *acceptor = CONTAINER_OF(port->acceptors.next, struct pending_accept, link);
    list_remove(&acceptor->link);
    list_remove(&client->link);
    acceptor->client = client;
    port_send_roster(client->id, PORT_SERVER_PIECE, acceptor->own);
}

static void on_client_message(struct port *port, struct client *client, const struct active_message *message)
{
    if (message->argument == PORT_WITHDRAW)
        drop_client(client);
    else if (message->argument == PORT_CONFIRM)
        on_confirmation(port, client);
    else if (port_collect_roster(message, &client->roster))
        client->stage = QUEUED;
    invite_next(port);
}

void port_server_on_message(const struct active_message *message)
{
    if (message->argument == PORT_HELLO) {
        on_hello(message);
        return;
    }
    LIST_FOR_EACH(port_link, &ports) {
        struct port *port = CONTAINER_OF(port_link, struct port, link);
        for (struct list *link = port->clients.next; link != &port->clients; link = link->next) {
            struct client *client = CONTAINER_OF(link, struct client, link);
            if (connect_id_matches(client->id, message)) {
                on_client_message(port, client, message);
                return;
            }
        }
    }
}

int ports_check_started(void)
{
    return transports.client ? MPI_SUCCESS : fail(MPI_ERR_OTHER, "MPI is not initialized");
}

int port_open(const struct info *info UNUSED, char *name)
{
    int error = ports_check_started();
    if (error)
        return error;
    /* The service thread keeps running after the port closes, so that a stale name is refused at once too. */
    static bool is_served;
    if (!is_served)
        transports_demand_service(1);
    is_served = true;
    port_listen();
    struct port *port = allocate_zeroed(1, sizeof *port);
    random_fill(&port->token, sizeof port->token);
    list_init(&port->clients);
    list_init(&port->acceptors);
    port->invite_timer.ring = on_invite_timeout;
    list_append(&ports, &port->link);
    wait_report_facts.open_ports++;
    struct card card = external_card(transports_own_card());
    port_name_write(&card, port->token, name);
    return MPI_SUCCESS;
}

static int find_port(const char *name, struct port **port)
{
    struct card card;
    uint64_t token;
    int error = port_name_read(name, &card, &token);
    if (error)
        return error;
    *port = port_with(token);
    if (*port)
        return MPI_SUCCESS;
    bool is_own = identity_equals(card.identity, identity_of(job.rank));
    return fail(MPI_ERR_PORT, is_own ? "the port has been closed" : "the port was opened by another process");
}

static void abandon(struct port *port, int error_class, const char *reason)
{
    if (port->error)
        return;
    port->error = error_class;
    port->reason = duplicate_text(reason);
    timer_cancel(&port->invite_timer);
    LIST_FOR_EACH(link, &port->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        port_send(client->id, PORT_REFUSE, NULL, 0);
        drop_client(client);
    }
    LIST_FOR_EACH(link, &port->acceptors) {
        struct pending_accept *acceptor = CONTAINER_OF(link, struct pending_accept, link);
        acceptor->error = error_class;
        acceptor->reason = duplicate_text(reason);
        list_remove(link);
    }
}

void port_abandon(const char *name, int error_class, const char *reason)
{
    struct port *port = NULL;
    find_port(name, &port);
    if (port)
        abandon(port, error_class, reason);
}

static void destroy(struct port *port)
{
    abandon(port, MPI_ERR_PORT, "another thread has closed the port");
    list_remove(&port->link);
    wait_report_facts.open_ports--;
    free(port->reason);
    free(port);
}

int port_close(const char *name)
{
    struct port *port = NULL;
    int error = find_port(name, &port);
    if (port)
        destroy(port);
    return error;
}

bool ports_are_open(void)
{
    return !list_is_empty(&ports);
}

void ports_close_all(void)
{
    LIST_FOR_EACH(link, &ports)
        destroy(CONTAINER_OF(link, struct port, link));
}

static bool is_over(void *subject)
{
    const struct pending_accept *acceptor = subject;
    const char *why;
    return acceptor->client || acceptor->error || acceptor->deadline->has_passed ||
           loss_of_collective(acceptor->comm, &why);
}

static int await_client(const char *name, struct comm *comm, struct deadline *deadline, const struct roster *own,
                        struct roster *other, int *peer)
{
    struct port *port = NULL;
    int error = find_port(name, &port);
    if (!port)
        return error;
    if (port->error)
        return fail(port->error, "%s", port->reason);
    struct pending_accept acceptor = {.own = own, .deadline = deadline, .comm = comm};
    list_append(&port->acceptors, &acceptor.link);
    invite_next(port);
    progress_wait(is_over, &acceptor);
    if (acceptor.client) {
        *other = acceptor.client->roster;
        *peer = acceptor.client->id.peer;
        free(acceptor.client);
    } else if (acceptor.error) {
        error = fail(acceptor.error, "%s", acceptor.reason);
        free(acceptor.reason);
    } else {
        list_remove(&acceptor.link);
        const char *why;
        error = loss_of_collective(comm, &why);
        error = error ? fail(error, "%s", why)
                      : fail(MPI_ERR_PORT, "no client has connected within the timeout of %g s", deadline->seconds);
    }
    return error;
}

int port_accept(const char *name, const struct info *info, int root, struct comm *comm, struct comm **created)
{
    return port_meet(await_client, name, info, 0, root, comm, created);
}
