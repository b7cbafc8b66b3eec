/* Keeps the callers of a listening socket until they have proved its key, and bounds what they can cost. They wait in
 * two queues: those that have sent no valid hello, and those that have been challenged. When a queue is full its oldest
 * is told to call again, so silent callers shut nobody out. */
#pragma once

#include "base/list.h"
#include "net/events.h"
#include "net/handshake.h"

enum { ACCEPTOR_QUEUE_LIMIT = 128 }; /* both queues together take a quarter of the usual ulimit -n */

struct caller_queue {
    struct list callers;
    int count, limit;
};

struct acceptor {
    struct events *events;
    const uint8_t *key;
    const void *name;     /* as for handshake_start_listener */
    int expected_callers; /* so many more may wait for their proof to be read */
    /* Takes over the socket of a proved caller, and owes it a verdict. `descriptor` came with the handshake, or is
     * negative; it is closed afterwards. */
    void (*admit)(struct acceptor *acceptor, int socket, const struct handshake *handshake, int descriptor);
    handshake_key_choice *choose_key; /* in place of `key`, or null */

    struct caller_queue silent, challenged;
};

/* The members down to `choose_key` must be set. */
void acceptor_open(struct acceptor *acceptor);

/* Takes what accept has just returned. If that failed for lack of descriptors, it makes room for the next try, or
 * returns false with errno set. */
bool acceptor_take(struct acceptor *acceptor, int socket);

/* Tells all unproved callers to call again. */
void acceptor_close(struct acceptor *acceptor);
