/* Handing a descriptor from rank 0 to the other members of a communicator. */
#pragma once

#include "window/agreement.h"

/* Collective: one round, which may not reach all. `file` is -1 on those that lack it, and `stalls` starts at 0 and is
 * kept between rounds. The members have to agree on `failure` before the next round. */
int handout_round(struct comm *comm, int *file, int *stalls, struct setup_error *failure);
