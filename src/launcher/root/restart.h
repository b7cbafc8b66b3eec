/* A job that starts from a checkpoint. `tutti restart` runs `mpiexec --restart DIR OPTION...`, which any later Tutti
 * must be able to do with the mpiexec that a checkpoint has kept. */
#pragma once

#include "launcher/plan/options.h"

#define RESTART_OPTION "--restart"

/* Takes the place of options_parse. If the command line leads to a checkpoint, `options` then describe that job; or
 * this process becomes the mpiexec that can read it. Dies if the checkpoint is damaged, or is another job's. */
void restart_read_options(char **argv, struct options *options);

/* Keeps a second run of the command from resuming a job that still runs. False if another job has the folder. If that
 * is not there yet, call this again later. */
bool restart_claim_folder(const char *folder, int wait_ms);

/* Once the settings are loaded: plans the job, which may be a new one. */
const struct plan *restart_make_plan(struct options *options);

/* All hosts are ready. True if they have been given a further step of the restoring, and will say so again. */
bool restart_advance(void);

/* The folder that this job has come from; or NULL. */
const char *restart_folder(void);

/* How often the job has restarted by itself. */
int restart_count(void);

/* Runs this command again, to go on from the checkpoint in `folder`, without the `lost` hosts (NULL, or a list with
 * commas) and those that were lost before. */
_Noreturn void restart_again(const char *folder, const char *lost);
