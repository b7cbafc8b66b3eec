/* Has CRIU save and restore the agent's ranks, all at once and without blocking. */
#pragma once

#include "base/cpus.h"

#include <sys/types.h>

/* NULL if this host has CRIU, or else why it cannot save a rank. */
const char *imaging_obstacle(void);

/* Whether CRIU is there, or the user has named one. */
bool imaging_is_wanted(void);

/* It is called from the loop. `failure` is NULL, or a line with the cause and the way out that follows a rank's name.
 */
typedef void imaging_done(int local_rank, const char *failure);

/* Saves the rank's tree of processes in its part of a checkpoint, and holds it. It waits on `pipe_name`, "pipe:[N]". */
void imaging_dump(int local_rank, const char *part, const char *pipe_name, imaging_done *done);

/* False if its CRIU has ended already. */
bool imaging_kill_dump(int local_rank);

/* A held tree is stopped, and runs no further before imaging_continue, not even if the job is resumed or ended. */
void imaging_stop(int local_rank);
void imaging_continue(int local_rank);

/* In place of ranks_start, for each rank in turn. The descriptors stay the caller's. */
void imaging_add_restore(const char *generation, int rank, int former_host, int wake_pipe, const int streams[3],
                         const struct cpu_mask *share);

/* Makes those ranks children of this process, and holds them. */
void imaging_restore_all(imaging_done *done);

/* ---- For the agent's life cycle ---- */

/* Comes before the first rank starts. `is_planned`: it is a new job that is to be saved. */
void imaging_open(int rank_count, bool is_planned);

/* Takes the end of a child that is no rank. */
void imaging_child_ended(pid_t pid, int wait_status);

/* Whether a process of imaging's own is still to end. If no rank runs, it tells those that only served the ranks. */
bool imaging_is_busy(void);

/* When the job is ended: neither they nor CRIU may run on. */
void imaging_kill_held(void);

/* What is left of restored ranks will outlive the agent. */
void imaging_detach(void);
