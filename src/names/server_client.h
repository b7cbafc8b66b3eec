/* Names kept at the rendezvous server (`tutti server`) that the setting `server` points to. */
#pragma once

#include "names/name_store.h"

enum { SERVER_PROBLEM_BYTES = 512 };

bool server_is_set(void);

/* NAME_PUBLISH reads `value`, and NAME_LOOKUP writes it. Any thread may call this; it sleeps until the server answers,
 * for a bounded time. A name goes when its publisher's connection does: at server_disconnect, or at the process's end.
 */
enum name_result server_ask(enum name_verb verb, const char *name, char value[static NAME_BYTES]);
void server_disconnect(void);

/* The cause of this thread's last NAME_FAILED, as a sentence without a full stop. */
const char *server_problem(void);

/* A server's address is this, its key in hexadecimal, and "@HOST,HOST...:PORT". */
#define SERVER_SCHEME "tutti://"

/* After a call that reached the server, and until server_disconnect: its key, and the socket to it. */
const unsigned char *server_key(void);
int server_socket(void);
