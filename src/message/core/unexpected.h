/* Keeping unexpected messages within a limit on memory, and only while their communicator exists. */
#pragma once

#include "message/core/matching.h"

/* Queues a message with room for `bytes` of data. Past the limit, it also pauses `peer`. */
struct unexpected *unexpected_create(struct peer *peer, const union header *header, size_t bytes);

/* For one that has left the queue. */
void unexpected_free(struct unexpected *unexpected);

/* Discards the messages of a communicator that has been freed, and those that come for it later. */
void unexpected_discard_context(uint64_t context);

/* Discards a new unexpected message if it is one of those. */
void unexpected_screen(struct unexpected *unexpected);

void unexpected_stop(void);
