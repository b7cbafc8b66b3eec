/* Puts and gets that the transport copies by itself, with nothing to do for the target. */
#pragma once

#include "window/operation.h"

/* Collective: registers the members' memory where they can, and tells each other where it is. */
int rdma_expose(struct win *win);
void rdma_conceal(struct win *win);

/* After a checkpoint, an origin's first put or get to a target is a message, and asks for a new key. */
void rdma_resume(struct win *win);
void rdma_tell_place(struct win *win, int rank) COLD;
bool rdma_take_place(struct win *win, int rank, const void *payload, size_t length) COLD; /* false if malformed */

/* For a target that is lost: the transport has dropped the copies, and will not report their end. */
void rdma_forget_copies(struct win *win, struct target *target) COLD;

bool rdma_suits(const struct win *win, const struct operation *operation);

/* Counts among the target's `transfers` until it is complete at both ends. Sets `*request`, unless that is null or the
 * origin's buffer is free already. Without `*is_started`, the transport has refused, and nothing is under way. */
int rdma_operate(struct win *win, const struct operation *operation, struct request **request, bool *is_started);
