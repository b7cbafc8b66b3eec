/* When a long message is copied once, from or into a peer's shared heap, rather than twice through cells. */
#pragma once

#include "message/core/peer.h"

/* What to offer the peer for this process's contiguous bytes: their key in the shared heap, or 0. */
uint64_t one_copy_offer(const struct peer *peer, const void *bytes, int64_t length);

/* Where the bytes that the peer has offered are, or null if they are to go through cells. */
void *one_copy_accept(struct peer *peer, uint64_t key, int64_t length);

/* After copying from or to there, since the clock read `began`. */
void one_copy_record(struct peer *peer, int64_t length, int64_t began);
