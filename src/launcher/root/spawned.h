/* mpiexec as MPI_Comm_spawn starts it: it runs the children as a job of their own, within the parents' job if any. */
#pragma once

#include "launcher/plan/options.h"

/* Takes the place of options_parse. */
void spawned_read_options(struct options *options);

/* Has the event loop end this job when the parents' agent is gone. Like the next, it does nothing in other jobs. */
void spawned_watch_agent(void);

/* Tells the parent, or else its agent, that the job has failed. True if the spawning call returns `why`, which then
 * needs no printing. */
bool spawned_fail(int status, const char *why);
