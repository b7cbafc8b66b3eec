/* A call to another rank's listener, which never blocks and tells three things apart: the process is there, even if it
 * is stopped; its host says that it is not; or its host is silent. */
#pragma once

#include "net/control_socket.h"
#include "net/events.h"

enum call_outcome { CALL_PENDING, CALL_ANSWERED, CALL_REFUSED, CALL_UNANSWERED };

struct peer_call {
    struct events *events;
    const char *host; /* null for this one */
    char port[80];    /* or the name of a Unix socket */
    bool is_unix;
    const uint8_t *key; /* null to only connect */
    int64_t deadline;   /* for the host to answer; the process may take any time */

    enum call_outcome outcome;
    struct control_stream stream; /* the caller's, if it was answered and had a key or is on a Unix socket */
    int64_t due;                  /* for call_advance */
    struct watch watch;
    struct addrinfo *addresses, *next;
    struct handshake handshake;
    bool is_connected, was_refused, was_reset;
};

/* The members down to `deadline` must be set, and the others zero. */
void call_start(struct peer_call *call);

/* To be called after each turn of `events`, and at `due`. */
enum call_outcome call_advance(struct peer_call *call);

/* Frees all but the stream, whatever the outcome. */
void call_end(struct peer_call *call);
