/* The MPIR interface, through which a parallel debugger learns the ranks' processes from mpiexec. */
#pragma once

#include "launcher/agent/setup.h"
#include "launcher/wire/channel.h"

/* For an agent whose ranks have started. `setups` has one for each program. */
void mpir_send_processes(struct channel *root, const struct launch *launch, const struct local_ranks *locals,
                         const struct setup *setups);

/* The rest is for the root. Whether a debugger has announced itself: */
extern EXPORTED volatile int MPIR_being_debugged;

/* Takes a CONTROL_PROCESSES. After the last host's it lets the debugger look, and then returns true. */
bool mpir_on_message(const struct launch *launch, const struct control_message *message);

/* A line for each rank, once that has returned true. The caller frees the text. */
char *mpir_describe_processes(void);

/* Lets the debugger look at a job that has failed, before its ranks are killed. */
void mpir_announce_abort(const char *why);
