/* Silence does not tell a dead host from a cut network, and only one side of a cut may go on: that with most of the
 * hosts that are left. */
#pragma once

#include "bootstrap/survival/call.h"
#include "bootstrap/survival/roster.h"

/* Names a TCP port outside the job. Of two equal sides, one goes on if that port's host answers it. Without a witness,
 * the side of the lowest rank does. */
void quorum_take_witness(const char *host, const char *port);

/* Calls a rank on each other host, for up to 3 s. `address` fills in the call's host and port. */
bool quorum_is_held(const struct job_roster *roster, int silent_host,
                    void (*address)(struct peer_call *call, int rank));
