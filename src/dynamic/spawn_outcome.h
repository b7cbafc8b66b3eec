/* The last step of a spawn: a barrier of parents and children.
 *
 * With fault tolerance, a process that has the inter-communicator has succeeded, even if the barrier fails. But a death
 * or a revoke can keep some parents from getting it, and the children must not wait for those. So a child whose barrier
 * fails or lasts asks the parents, and ends if a living one's spawn has failed. */
#pragma once

#include "message/core/active_message.h"
#include "object/comm.h"

/* In a parent, around the part of a spawn that may give it `children`, which is null after a failure. */
void spawn_outcome_await(void);
void spawn_outcome_record(const struct comm *children);

/* In a parent that has them. */
int spawn_outcome_greet_children(struct comm *children);

/* In a child. `error` is that of its connect, and `parents` is null if there is one. */
int spawn_outcome_greet_parents(int error, struct comm *parents);

void spawn_outcome_on_message(const struct active_message *message);
