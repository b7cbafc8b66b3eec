/* The listening end of streams of control messages. */
#include "net/rpc_server.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct rpc_client {
    struct list link;
    struct rpc_server *server;
    int socket;
    enum { AWAITS_HELLO, AWAITS_PROOF, PROVED } stage;
    struct control_hello hello;
    struct challenge challenge;
    void *state;
    char *output;
    size_t output_bytes;
    struct control_buffer input;
};

static void watch(const struct rpc_server *server, int operation, int socket, uint32_t events,
                  struct rpc_client *client)
{
    if (epoll_ctl(server->events, operation, socket, &(struct epoll_event){events, {.ptr = client}}) != 0)
        die("cannot watch a socket: %s", reason_of(errno));
}

void rpc_server_open(struct rpc_server *server)
{
    list_init(&server->proved);
    list_init(&server->unproved);
    server->events = epoll_create1(EPOLL_CLOEXEC);
    if (server->events < 0)
        die("cannot watch sockets: %s", reason_of(errno));
    if (server->listener >= 0)
        watch(server, EPOLL_CTL_ADD, server->listener, EPOLLIN, NULL);
}

static struct rpc_client *add_client(struct rpc_server *server, int socket)
{
    struct rpc_client *client = allocate_zeroed(1, sizeof *client);
    client->server = server;
    client->socket = socket;
    list_append(&server->unproved, &client->link);
    server->unproved_count++;
    watch(server, EPOLL_CTL_ADD, socket, EPOLLIN, client);
    return client;
}

static void trust(struct rpc_client *client)
{
    client->stage = PROVED;
    list_remove(&client->link);
    list_append(&client->server->proved, &client->link);
    client->server->unproved_count--;
    client->server->proved_count++;
}

struct rpc_client *rpc_server_admit(struct rpc_server *server, int socket, void *state)
{
    struct rpc_client *client = add_client(server, socket);
    client->state = state;
    trust(client);
    return client;
}

static void drop(struct rpc_client *client)
{
    struct rpc_server *server = client->server;
    --*(client->stage == PROVED ? &server->proved_count : &server->unproved_count);
    list_remove(&client->link);
    watch(server, EPOLL_CTL_DEL, client->socket, 0, NULL); /* A forked child may hold a copy of it. */
    close(client->socket);
    free(client->output);
    free(client);
}

static void drop_all(struct list *clients)
{
    LIST_FOR_EACH(link, clients)
        drop(CONTAINER_OF(link, struct rpc_client, link));
}

void rpc_server_stop_listening(struct rpc_server *server)
{
    if (server->listener < 0)
        return;
    watch(server, EPOLL_CTL_DEL, server->listener, 0, NULL);
    close(server->listener);
    server->listener = -1;
    drop_all(&server->unproved);
    LIST_FOR_EACH(link, &server->proved)
        if (!CONTAINER_OF(link, struct rpc_client, link)->state)
            rpc_client_dismiss(CONTAINER_OF(link, struct rpc_client, link));
}

void rpc_server_close(struct rpc_server *server)
{
    rpc_server_stop_listening(server);
    drop_all(&server->proved);
    close(server->events);
}

int rpc_client_socket(const struct rpc_client *client)
{
    return client->socket;
}

void rpc_client_dismiss(struct rpc_client *client)
{
    shutdown(client->socket, SHUT_RDWR);
}

/* What a broken connection refuses counts as sent: reading finds its end. */
static size_t send_some(const struct rpc_client *client, const void *bytes, size_t length)
{
    ssize_t count = send(client->socket, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
    return count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : length;
}

void rpc_client_send(struct rpc_client *client, struct control_message message)
{
    struct control_buffer buffer;
    size_t total = control_encode(message, &buffer);
    size_t rest = total - (client->output_bytes ? 0 : send_some(client, buffer.wire, total));
    if (rest == 0)
        return;
    if (client->output_bytes + rest > RPC_SERVER_OUTPUT_LIMIT) {
        rpc_client_dismiss(client);
        return;
    }
    client->output = reallocate(client->output, client->output_bytes + rest, 1);
    memcpy(client->output + client->output_bytes, buffer.wire + total - rest, rest);
    client->output_bytes += rest;
    watch(client->server, EPOLL_CTL_MOD, client->socket, EPOLLIN | EPOLLOUT, client);
}

static void flush(struct rpc_client *client)
{
    size_t sent = send_some(client, client->output, client->output_bytes);
    memmove(client->output, client->output + sent, client->output_bytes -= sent);
    if (client->output_bytes == 0)
        watch(client->server, EPOLL_CTL_MOD, client->socket, EPOLLIN, client);
}

static bool shake_hands(struct rpc_client *client, const struct control_message *message)
{
    struct exchange_so_far exchange = {client->server->key, &client->hello, sizeof client->hello,
                                       client->challenge.nonce};
    if (client->stage == AWAITS_PROOF) {
        if (message->length != PROOF_BYTES || !proof_holds(exchange, BY_DIALER, (const uint8_t *)message->bytes))
            return false;
        bool has_room = client->server->proved_count < client->server->client_limit;
        rpc_client_send(client, (struct control_message){CONTROL_HANDSHAKE, .value = has_room});
        if (has_room)
            trust(client);
        return has_room;
    }
    if (message->length != sizeof client->hello || strcmp(message->bytes, WIRE_PROTOCOL) != 0) {
        /* Another version reads this as a protocol error. */
        rpc_client_send(client, (struct control_message){.kind = CONTROL_HANDSHAKE});
        return false;
    }
    memcpy(&client->hello, message->bytes, sizeof client->hello);
    random_fill(client->challenge.nonce, NONCE_BYTES);
    proof_make(exchange, BY_LISTENER, client->challenge.proof);
    rpc_client_send(client, (struct control_message){CONTROL_HANDSHAKE, .bytes = (char *)&client->challenge,
                                                     .length = sizeof client->challenge});
    client->stage = AWAITS_PROOF;
    return true;
}

/* Reads at most one message. False if the guest must go. */
static bool hear(struct rpc_client *client)
{
    const struct control_message *message = control_read(client->socket, &client->input);
    if (!message)
        return errno == EAGAIN;
    if (client->stage != PROVED)
        return shake_hands(client, message);
    client->server->on_message(client, &client->state, message);
    return true;
}

static void answer_call(struct rpc_server *server)
{
    int socket = server->key ? accept4(server->listener, NULL, NULL, SOCK_CLOEXEC) : local_accept(server->listener, 0);
    bool lacks_descriptors = socket < 0 && (errno == EMFILE || errno == ENFILE);
    if (lacks_descriptors && server->unproved_count == 0)
        die("cannot take more than %d connections: %s", server->proved_count, reason_of(errno));
    if (lacks_descriptors || server->unproved_count >= RPC_SERVER_UNPROVED_LIMIT)
        drop(CONTAINER_OF(server->unproved.next, struct rpc_client, link));
    if (socket >= 0 && server->key) {
        control_tune(socket);
        add_client(server, socket);
    } else if (socket >= 0) {
        rpc_server_admit(server, socket, NULL);
    }
}

/* One event at a time, so none can name a guest that has gone. The kernel hands them out in turns. */
void rpc_server_turn(struct rpc_server *server, int64_t deadline)
{
    struct epoll_event event;
    int64_t left = max64(0, deadline - clock_nanoseconds()) / MILLISECOND + 1;
    if (epoll_wait(server->events, &event, 1, (int)min64(left, INT_MAX)) != 1)
        return;
    struct rpc_client *client = event.data.ptr;
    if (!client) {
        answer_call(server);
        return;
    }
    if (event.events & EPOLLOUT)
        flush(client);
    if (hear(client))
        return;
    void *state = client->state;
    drop(client);
    if (state)
        server->on_disconnect(state);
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
