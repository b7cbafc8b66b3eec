/* What a revoke does in this process. comm/agree.h spreads it. */
#pragma once

#include "message/core/request.h"

/* Ends what is pending on the communicator, and has all later messages and collectives on it fail. It may be repeated,
 * and called from a frame's handler. */
void comm_revoke_locally(struct comm *comm) COLD;

/* Fails and completes a request that has not been started. */
void revoke_refuse(struct request *request) COLD;

/* Fails a transfer that has not been matched. A send whose RTS has left lasts until its receiver answers. */
void revoke_transfer(struct request *request) COLD;
