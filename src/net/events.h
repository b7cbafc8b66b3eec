/* A set of descriptors, each with a handler for when it is ready: the library's one use of epoll. */
#pragma once

#include "base/compiler.h"

#include <sys/epoll.h>

struct watch {
    int descriptor;
    /* Returns whether it did anything. It may close any watch. */
    bool (*ready)(struct watch *watch, uint32_t events);
};

struct events {
    int descriptor;
    struct epoll_event batch[16];
    int batch_size;
};

/* The transports' sets: for whichever thread waits in MPI, and for the service thread. Their handlers run under the
 * library's lock. */
extern HIDDEN struct events foreground, background;

/* For a forked child, which can have no use for them: closes their listeners, doorbell and TCP connections. */
void events_drop_network(void);

void events_open(struct events *set);
void events_close(struct events *set);

void events_add(struct events *set, struct watch *watch, uint32_t events);
void events_change(struct events *set, struct watch *watch, uint32_t events);
void events_remove(struct events *set, struct watch *watch);

/* Runs the handlers of what is ready now, and says whether any did anything. */
bool events_dispatch(struct events *set);

/* Sleeps until something is ready or until the deadline, and runs one handler. Ready descriptors take turns. */
void events_dispatch_next(struct events *set, int64_t deadline);

/* Runs no handler, so it needs no lock: sleeps until something is ready, or for `limit_ms` unless that is negative.
 * False if nothing is. */
bool events_wait(const struct events *set, int limit_ms);
