/* Revoking a communicator at all of its members. */
#pragma once

#include "object/comm.h"

/* Never waits. */
int comm_revoke(struct comm *comm);

/* For a communicator that has just been made: revokes it if another member has done so already. */
void revocations_apply(struct comm *comm);

/* Waits until all members know of the revocations that this process knows of, or need nothing more from it. */
void revocations_await(void);

void revocations_start(void);
void revocations_stop(void);
