/* Serves the ranks that run on an MPI of their own, as in a container or a static binary. They call one TCP port on the
 * loopback device, by PMI or by PMIx, and only the job's own user is answered. Unlike an inherited socket, a port costs
 * no descriptor for each rank, is not lost where descriptors are closed, and serves one program after another. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void pmi_port_prepare(struct channel *channel, const struct launch *request, const struct local_ranks *ranks);

/* Takes the PMI of any launcher around mpiexec out of this process's environment. If the program may need the port,
 * opens that, and adds the variables that lead there; those that hold the rank must already be set. */
void pmi_port_offer(bool may_be_needed);

/* Takes a CONTROL_FENCE from the root. */
void pmi_port_fenced(const struct control_message *message);

/* Forwards all that an ended rank has sent. */
void pmi_port_drain(int local_rank);
