/* Serves many streams of control messages from one thread, and never waits for any of them. A client is read only once
 * it has proved the key or, on a Unix socket, shown that it is the same user's. */
#pragma once

#include "base/list.h"
#include "base/process.h"
#include "base/serial.h"
#include "net/acceptor.h"
#include "net/control_socket.h"

struct rpc_client;

struct rpc_server {
    int listener;       /* non-blocking, or -1 */
    const uint8_t *key; /* null for a Unix socket */
    int client_limit;
    /* `state` is the callee's, and null at first. */
    void (*on_message)(struct rpc_client *client, void **state, const struct control_message *message);
    void (*on_disconnect)(void *state); /* only for a client with a state */

    struct events events;
    struct watch calls;
    struct acceptor acceptor;
    struct list clients;
    int client_count;
};

/* The members down to `on_disconnect` must be set. */
void rpc_server_open(struct rpc_server *server);
void rpc_server_close(struct rpc_server *server);

/* Also hangs up on the clients that have no state. */
void rpc_server_stop_listening(struct rpc_server *server);

/* Takes over a stream that needs no further proof. */
struct rpc_client *rpc_server_admit(struct rpc_server *server, struct control_stream stream, void *state);

/* Sleeps until the deadline or until something happens, and handles that. */
void rpc_server_turn(struct rpc_server *server, int64_t deadline);

void rpc_client_send(struct rpc_client *client, struct control_message message);

int rpc_client_socket(const struct rpc_client *client);

/* Takes the stream away from a server that is closed next. */
struct control_stream rpc_client_detach(struct rpc_client *client);

/* Hangs up. `on_disconnect` follows in a later turn. */
void rpc_client_dismiss(struct rpc_client *client);

/* What a process on another host needs to call a server. */
struct rpc_address {
    char host[HOST_NAME_BYTES], port[8];
    uint8_t key[KEY_BYTES];
};

pass_function pass_rpc_address;

/* As socket_listen_anywhere. It fills in the address, with a new key. */
int rpc_server_listen_anywhere(struct rpc_address *address, int first_port, int last_port);
