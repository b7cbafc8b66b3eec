/* The root's part in serving ranks that run on an MPI of their own (agent/pmi_port.h). */
#pragma once

#include "launcher/wire/launch.h"
#include "net/control.h"

/* Takes a CONTROL_FENCE. Once each host has sent one, all get their bytes, joined together. */
void exchange_on_fence(const struct launch *launch, const struct control_message *message);

/* Takes a CONTROL_ACTIVE. Returns NULL, or why that rank cannot be in one job with the others; the caller frees it.
 * `needs_all` is set for the first rank of a round on an MPI of its own, which waits for every other. */
char *exchange_on_active(const struct control_message *message, bool *needs_all);
