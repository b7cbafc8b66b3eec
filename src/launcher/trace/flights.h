/* Pairs sends with receives as MPI does: of those with one route, the k-th send goes to the k-th post. */
#pragma once

#include "base/compiler.h"

struct flight_route {
    int64_t context;
    int sender, receiver, tag;
};

/* A point on a thread's track. */
struct moment {
    int rank;
    int64_t track, time;
};

/* A message, from the first of its send and its post until it is received. */
struct flight {
    struct flight *next;          /* on its route */
    struct flight *next_received; /* free for the receiver */
    bool is_sent, is_dropped;
    struct moment sent;
};

void flights_send(struct flight_route route, struct moment sent);

/* The caller drops the flight in the end, whether it has been sent or not. */
struct flight *flights_post(struct flight_route route);
void flight_drop(struct flight *flight);

/* Forgets what is unpaired. */
void flights_clear(void);
