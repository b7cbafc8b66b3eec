/* The memory that early messages take, and the limit on it. */
#pragma once

#include "message/core/matching.h"

/* Queues an arrival with room for `bytes` of data. Past the limit, it also pauses `peer`. */
struct arrival *arrival_create(struct peer *peer, const union header *header, size_t bytes);

/* For one that has left the queue. */
void arrival_free(struct arrival *arrival);

uint64_t arrivals_held_bytes(void);
void arrivals_stop(void);
