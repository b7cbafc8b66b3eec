/* Waiting for all of some requests after a death, with fault tolerance. Such a wait stops at a request that has failed
 * or is stalled (loss.h), since the others may end only once the program has dealt with that. */
#pragma once

#include "message/core/request.h"

/* Waits or tests until all are over, or one shows a death and the rest could last; says whether that is so. A test
 * stops only at a stalled one. `has_death` is for an earlier request of the same call. */
bool stall_settle(int count, const MPI_Request *handles, bool waits, bool has_death);

/* The error of a request that was found stalled. */
int stall_report(const struct request *request) COLD;
