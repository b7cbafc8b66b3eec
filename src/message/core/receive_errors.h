/* The errors that a message gives the receive that it has matched. */
#pragma once

#include "message/core/matching.h"

/* For a message whose size or signature is not the receive's. It lowers `bytes` to what the receive keeps.
 * `stored` is the message, or null if it was never queued. */
void receive_fail_if_mismatched(struct request *request, int64_t total, uint32_t signature,
                                const struct unexpected *stored) COLD;

/* For a message that its sender could not copy from GPU memory. `why` is its explanation, with no final zero. */
void receive_fail_with_sender(struct request *request, const char *why, size_t length) COLD;
