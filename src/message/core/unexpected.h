/* The memory that unexpected messages take, and the limit on it. */
#pragma once

#include "message/core/matching.h"

/* Queues a message with room for `bytes` of data. Past the limit, it also pauses `peer`. */
struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes);

/* For one that has left the queue. */
void unexpected_free(struct unexpected *unexpected);

void unexpected_stop(void);
