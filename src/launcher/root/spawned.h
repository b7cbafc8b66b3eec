/* mpiexec as MPI_Comm_spawn starts it: it runs the children as a job of their own, within the parents' job if any. */
#pragma once

#include "launcher/plan/options.h"
#include "net/control.h"

/* Takes the place of options_parse. */
void spawned_read_options(struct options *options);

/* In any job, once the loop is open: keeps account of the slots, for the jobs that will be spawned. A spawned job also
 * ends when the parents' agent is gone, and calls `parents_failed` when that asks it to end. */
void spawned_open(const struct plan *plan, const struct rank_map *map, void (*parents_failed)(void));
void spawned_on_start(void);
void spawned_on_slots(const struct control_message *message);
void spawned_free_slot(int host);

/* Tells the parent, or else its agent, that the job has failed. True if the spawning call returns `why`, which then
 * needs no printing. */
bool spawned_fail(int status, const char *why);

/* Sends it to the parents' agent. False if there is none. */
bool spawned_tell_parents(struct control_message message, int descriptor);
