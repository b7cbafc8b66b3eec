/* The origin's side of a window's active messages. */
#pragma once

#include "window/operation.h"
#include "window/wire.h"

/* Starts a bulk transfer, or sends the operation in pieces, after which its origin buffer is free. `request`, unless
 * null, is completed with the transfer, or when the last piece has come back. */
int remote_operate(struct win *win, const struct operation *operation, struct request *request);

enum { SHORT_BYTES = SMALL_FRAME_BYTES - sizeof(struct piece) };

/* The same for up to SHORT_BYTES that are contiguous at both ends, unless it would have to wait. */
bool remote_try_short(struct win *win, int rank, struct piece piece, const void *origin, void *result);

/* Waits for the bulk transfers with one rank, or with all for ANY. A message that ends an epoch could overtake them. */
int remote_drain(struct win *win, int rank);

/* Call before adding to the rank's `transfers`. It may wait. */
int remote_begin_transfer(struct win *win, int rank);

/* Makes the request fail with its peer, as a receive whose bytes are under way does. Returns null if it has. */
struct request *remote_tie_to_peer(struct request *request, int number);

/* Ends a request that is so tied, unless the peer's loss does. It fails if the window is broken. */
void remote_end_request(const struct win *win, const struct target *target, struct request *request);

/* Asks for a reply only if writes need one. */
void remote_unlock(struct win *win, int rank);

/* Has the next remote_complete confirm the unlocks too. */
void remote_confirm_unlocks(struct win *win);

/* Sends VERB_COMPLETE to each rank that may not have served all requests yet, and gives it a 1 in `marks`. */
void remote_mark_busy_ranks(struct win *win, uint8_t *marks);

/* For a rank that has been sent VERB_COMPLETE: waits until that has left. */
int remote_hand_over(struct win *win, int rank);

/* Waits for the replies from one rank, or from all with ANY. With `at_target`, it first flushes unconfirmed writes. */
int remote_complete(struct win *win, int rank, bool at_target);

/* Waits until the rank has served a request. */
int remote_ping(struct win *win, int rank);

/* False if no such reply is awaited. */
bool remote_on_reply(struct win *win, int rank, const void *payload, size_t length);

/* Keeps the first error with a rank for the call that completes its operations. Takes `why`, which is allocated. */
void remote_keep_error(struct target *target, int error_class, char *why) COLD;

/* Their requests fail. */
void remote_forget_replies(struct win *win);
