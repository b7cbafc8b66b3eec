/* The calls by which the survivors of a communicator recover. They work on a revoked one, and whoever dies. */
#pragma once

#include "comm/revoke.h"
#include "message/core/request.h"

/* These two block if `request` is null. Agreements and shrinks are counted apart from each other and from collectives.
 * When one is complete, every member that it has found failed is known to have failed here too. */
int comm_agree(struct comm *comm, int *flag, struct request **request);
int comm_shrink(struct comm *comm, struct comm **created, struct request **request);

/* A barrier of the living members, which no death makes fail. */
int comm_await_survivors(struct comm *comm);

/* From before the first frame can come, until the last has. */
void agreements_start(void);
void agreements_stop(void);
