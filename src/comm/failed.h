/* The members of a communicator, in both groups, that this process knows to have failed. The list only grows at its
 * end. */
#pragma once

#include "object/comm.h"

void comm_get_failed(struct comm *comm, struct group **failed);

/* Acknowledges the first `count`, or as many as there are, and gives how many are acknowledged by now. */
void comm_ack_failed(struct comm *comm, int count, int *acknowledged);

/* The older calls: one acknowledges all, and the other gives those that are. */
void comm_failure_ack(struct comm *comm);
void comm_failure_get_acked(struct comm *comm, struct group **acknowledged);

void comm_is_revoked(struct comm *comm, int *flag);
