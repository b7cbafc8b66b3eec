/* A group's name is an abstract socket or, with a server, a published name that holds the leader's TCP address. */
#include "bootstrap/peer/leader.h"

#include "base/reason.h"
#include "base/settings.h"
#include "bootstrap/survival/quorum.h"
#include "bootstrap/survival/survival.h"
#include "names/server_client.h"
#include "net/local_socket.h"
#include "net/rpc_server.h"
#include "net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { HOST_TEXT_BYTES = 64, PORT_TEXT_BYTES = 8 };

static struct control_stream hold_on_host(const struct group_request *request, bool *leads)
{
    char name[sizeof(struct sockaddr_un)];
    (void)snprintf(name, sizeof name, "tutti-group-%u-%s", geteuid(), request->name);
    int listener = local_listen(name, SOCK_STREAM | SOCK_NONBLOCK);
    *leads = listener >= 0;
    if (*leads)
        return leader_start(listener, NULL, request);
    if (errno != EADDRINUSE)
        die("cannot open a socket for the group '%s': %s", request->name, reason_of(errno));
    int connection = local_dial(name, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connection < 0 && errno == EACCES)
        die("another user holds the name of the group '%s' on this host; choose another TUTTI_GROUP", request->name);
    return control_plain(connection);
}

static void write_address(const struct sockaddr *address, socklen_t length, char host[static HOST_TEXT_BYTES],
                          char port[static PORT_TEXT_BYTES])
{
    int error =
        getnameinfo(address, length, host, HOST_TEXT_BYTES, port, PORT_TEXT_BYTES, NI_NUMERICHOST | NI_NUMERICSERV);
    if (error)
        die("cannot write down an address for the members of the group: %s", gai_strerror(error));
}

/* The others are to call this member where the server sees it, and the server's host is their witness. */
static void listen_for_survivors(struct rank_entry *entry)
{
    struct sockaddr_storage own, server;
    socklen_t length = sizeof own;
    char host[HOST_TEXT_BYTES], port[PORT_TEXT_BYTES];
    or_die(getsockname(server_socket(), (struct sockaddr *)&own, &length), "learn this process's address");
    write_address((struct sockaddr *)&own, length, host, port);
    survival_listen(entry, host);
    or_die(getpeername(server_socket(), (struct sockaddr *)&server, &length), "learn the server's address");
    write_address((struct sockaddr *)&server, length, host, port);
    quorum_take_witness(host, port);
}

/* Listens where the server sees this process: members that reach the one are likely to reach the other. */
static int listen_for_members(char endpoint[static NAME_BYTES])
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t length = sizeof storage;
    or_die(getsockname(server_socket(), address, &length), "learn by which address this process reaches the server");
    int listener = socket_listen(address, length, settings.ports.first, settings.ports.last, 0);
    if (listener < 0)
        die("cannot listen for the members of the group: %s; see the setting ports", reason_of(errno));
    char host[HOST_TEXT_BYTES], port[PORT_TEXT_BYTES];
    write_address(address, length, host, port);
    (void)snprintf(endpoint, NAME_BYTES, "%s %s", host, port);
    return listener;
}

static enum name_result die_if_failed(enum name_result result, const struct group_request *request)
{
    if (result == NAME_FAILED)
        die("cannot meet the group '%s': %s", request->name, server_problem());
    return result;
}

static struct control_stream hold_at_server(struct group_request *request, bool *leads)
{
    char name[NAME_BYTES], endpoint[NAME_BYTES], *port = endpoint;
    (void)snprintf(name, sizeof name, "\001group %s", request->name); /* apart from what programs publish */
    enum name_result result = die_if_failed(server_ask(NAME_LOOKUP, name, endpoint), request);
    if (request->is_fault_tolerant && !*request->entry.host.address)
        listen_for_survivors(&request->entry);
    if (result == NAME_UNKNOWN) {
        int listener = listen_for_members(endpoint);
        *leads = die_if_failed(server_ask(NAME_PUBLISH, name, endpoint), request) == NAME_OK;
        if (*leads)
            return leader_start(listener, server_key(), request);
        close(listener);
        errno = EAGAIN;
        return control_plain(-1);
    }
    const char *host = strsep(&port, " ");
    struct control_stream connection = control_dial(host, port, server_key());
    /* These come from a leader that has just stopped listening. */
    if (connection.socket < 0 && errno != ECONNREFUSED && errno != ECONNRESET)
        die("cannot reach the first member of the group '%s' at %s port %s: %s. The members must be able to connect to "
            "each other; the setting ports helps with a firewall",
            request->name, host, port, control_reason(errno));
    return connection;
}

struct control_stream election_hold(struct group_request *request, bool *leads)
{
    *leads = false;
    struct control_stream connection = server_is_set() ? hold_at_server(request, leads) : hold_on_host(request, leads);
    if (connection.socket >= 0 && !*leads) /* A failure shows in the next read. */
        leader_send_request(connection, request);
    return connection;
}
