/* Shared memory between two processes of different jobs on one host. A segment of their own means that one that stalls
 * or dies in the middle of a message holds up nobody else. Their Unix socket is their doorbell, and its end shows a
 * death. */
#pragma once

#include "transport/core/link.h"

/* Both return null if the memory cannot be had. The caller closes the descriptor. */
struct pair *pair_create(int *descriptor);
struct pair *pair_join(int descriptor);

/* For one that was never adopted. */
void pair_free(struct pair *pair);

void pair_adopt(struct pair *pair, struct link *link, int socket);

/* Only the pairs that have had a frame lately are polled. The others ring. */
bool pairs_poll(void);

/* Has all of them ring. False if one holds a frame, or is about to. */
bool pairs_request_ring(void);

void pairs_stop(void);
