/* The listening end of streams of control messages. */
#include "net/rpc_server.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "net/handshake_io.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OUTPUT_LIMIT = 8 << 20 }; /* bytes that a client may leave unread; all cards of the largest group fit */

struct rpc_client {
    struct list link;
    struct watch watch;
    struct control_stream stream;
    struct rpc_server *server;
    void *state;
    char *output;
    size_t output_bytes;
    struct control_buffer input;
};

static void drop(struct rpc_client *client)
{
    client->server->client_count--;
    list_remove(&client->link);
    events_remove(&client->server->events, &client->watch);
    control_close(&client->stream);
    free(client->output);
    free(client);
}

int rpc_client_socket(const struct rpc_client *client)
{
    return client->watch.descriptor;
}

struct control_stream rpc_client_detach(struct rpc_client *client)
{
    struct control_stream stream = client->stream;
    client->stream = control_plain(-1);
    client->state = client; /* so that closing the server does not hang up on it */
    return stream;
}

void rpc_client_dismiss(struct rpc_client *client)
{
    shutdown(client->watch.descriptor, SHUT_RDWR);
}

/* What a broken connection refuses counts as sent: reading finds its end. */
static size_t send_some(const struct rpc_client *client, const void *bytes, size_t length)
{
    ssize_t count = record_send(client->stream.records, client->stream.socket, bytes, length);
    return count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : length;
}

void rpc_client_send(struct rpc_client *client, struct control_message message)
{
    struct control_buffer buffer;
    size_t total = control_encode(message, &buffer);
    size_t rest = total - (client->output_bytes ? 0 : send_some(client, buffer.wire, total));
    if (rest == 0)
        return;
    if (client->output_bytes + rest > OUTPUT_LIMIT) {
        rpc_client_dismiss(client);
        return;
    }
    client->output = reallocate(client->output, client->output_bytes + rest, 1);
    memcpy(client->output + client->output_bytes, buffer.wire + total - rest, rest);
    client->output_bytes += rest;
    events_change(&client->server->events, &client->watch, EPOLLIN | EPOLLOUT);
}

static void flush(struct rpc_client *client)
{
    size_t sent = send_some(client, client->output, client->output_bytes);
    memmove(client->output, client->output + sent, client->output_bytes -= sent);
    if (client->output_bytes == 0)
        events_change(&client->server->events, &client->watch, EPOLLIN);
}

/* Reads at most one message, so that clients take turns. */
static bool on_client(struct watch *watch, uint32_t events)
{
    struct rpc_client *client = CONTAINER_OF(watch, struct rpc_client, watch);
    struct rpc_server *server = client->server;
    if (events & EPOLLOUT)
        flush(client);
    const struct control_message *message = control_read(client->stream, &client->input);
    if (message) {
        server->on_message(client, &client->state, message);
    } else if (errno != EAGAIN) {
        void *state = client->state;
        drop(client);
        if (state)
            server->on_disconnect(state);
    }
    return true;
}

struct rpc_client *rpc_server_admit(struct rpc_server *server, struct control_stream stream, void *state)
{
    struct rpc_client *client = allocate_zeroed(1, sizeof *client);
    client->watch = (struct watch){stream.socket, on_client};
    client->stream = stream;
    client->server = server;
    client->state = state;
    list_append(&server->clients, &client->link);
    server->client_count++;
    events_add(&server->events, &client->watch, EPOLLIN);
    return client;
}

static void on_proof(struct acceptor *acceptor, int socket, const struct handshake *handshake, int descriptor UNUSED)
{
    struct rpc_server *server = CONTAINER_OF(acceptor, struct rpc_server, acceptor);
    bool has_room = server->client_count < server->client_limit;
    handshake_write_verdict(socket, has_room ? HANDSHAKE_ACCEPTED : HANDSHAKE_NO_ROOM);
    if (has_room)
        rpc_server_admit(server, control_adopt(socket, handshake), NULL);
    else
        close(socket);
}

static bool on_call(struct watch *watch, uint32_t events UNUSED)
{
    struct rpc_server *server = CONTAINER_OF(watch, struct rpc_server, calls);
    int socket = server->key ? accept4(server->listener, NULL, NULL, SOCK_CLOEXEC) : local_accept(server->listener, 0);
    if (socket >= 0 && server->key)
        control_tune(socket);
    if (socket >= 0 && !server->key)
        rpc_server_admit(server, control_plain(socket), NULL);
    else if (!acceptor_take(&server->acceptor, socket))
        die("cannot take more than %d connections: %s", server->client_count, reason_of(errno));
    return true;
}

void rpc_server_open(struct rpc_server *server)
{
    list_init(&server->clients);
    events_open(&server->events);
    server->acceptor = (struct acceptor){.events = &server->events, .key = server->key, .admit = on_proof};
    acceptor_open(&server->acceptor);
    server->calls = (struct watch){server->listener, on_call};
    if (server->listener >= 0)
        events_add(&server->events, &server->calls, EPOLLIN);
}

void rpc_server_turn(struct rpc_server *server, int64_t deadline)
{
    events_dispatch_next(&server->events, deadline);
}

void rpc_server_stop_listening(struct rpc_server *server)
{
    if (server->listener < 0)
        return;
    events_remove(&server->events, &server->calls);
    close(server->listener);
    server->listener = -1;
    acceptor_close(&server->acceptor);
    LIST_FOR_EACH(link, &server->clients)
        if (!CONTAINER_OF(link, struct rpc_client, link)->state)
            rpc_client_dismiss(CONTAINER_OF(link, struct rpc_client, link));
}

void rpc_server_close(struct rpc_server *server)
{
    rpc_server_stop_listening(server);
    LIST_FOR_EACH(link, &server->clients)
        drop(CONTAINER_OF(link, struct rpc_client, link));
    events_close(&server->events);
}

void pass_rpc_address(struct serial *serial, void *object)
{
    struct rpc_address *address = object;
    pass_chars(serial, address->host, sizeof address->host);
    pass_chars(serial, address->port, sizeof address->port);
    pass_bytes(serial, address->key, sizeof address->key);
}

int rpc_server_listen_anywhere(struct rpc_address *address, int first_port, int last_port)
{
    uint16_t port;
    random_fill(address->key, sizeof address->key);
    process_host_name(address->host);
    int listener = socket_listen_anywhere(first_port, last_port, 0, &port);
    if (listener >= 0)
        (void)snprintf(address->port, sizeof address->port, "%d", port);
    return listener;
}
