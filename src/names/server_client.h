/* Names kept at the rendezvous server (`tutti server`) that the setting `server` points to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    SERVER_NAME_LIMIT = 1024,
    SERVER_VALUE_LIMIT = 1024,
    SERVER_PROBLEM_BYTES = 512
}; /* Bytes, with the final zero. */

enum server_result {
    SERVER_OK,
    SERVER_NO_SUCH_NAME, /* Nobody has published it or, for unpublishing, this process has not. */
    SERVER_NAME_TAKEN,
    SERVER_FAILED, /* Not reached, the wrong key, or past a limit: server_problem() says which. */
};

bool server_is_set(void);

/* Any thread may call these. They sleep until the server answers, for a bounded time. A name goes
 * when its publisher's connection does: at server_disconnect, or when the process ends. */
enum server_result server_publish(const char *name, const char *value);
enum server_result server_lookup(const char *name, char value[SERVER_VALUE_LIMIT]);
enum server_result server_unpublish(const char *name);
void server_disconnect(void);

/* The cause of this thread's last SERVER_FAILED, as a sentence without a full stop. */
const char *server_problem(void);

/* A server's address is this, its key in hexadecimal, and "@HOST,HOST...:PORT". */
#define SERVER_SCHEME "tutti://"

/* After a call that reached the server, and until server_disconnect: its key, and the socket to it. */
const unsigned char *server_key(void);
int server_socket(void);
