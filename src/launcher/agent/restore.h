/* Brings an agent's ranks back from a checkpoint. Each step ends with a CONTROL_READY, and the root orders the next
 * with a CONTROL_RESTORE once all hosts are ready: ranks of several hosts may share a file. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

enum restore_step {
    RESTORE_VERIFY, /* changes nothing; it needs no order */
    RESTORE_FILES,
    RESTORE_RANKS /* they are then held, until CONTROL_START */
};

/* Takes the first step. A failure in any step is fatal. */
void restore_open(struct channel *channel, const struct launch *job_launch, const struct local_ranks *local_ranks);

void restore_files(void);

/* In place of ranks_start, for each rank in turn. The last has them all restored. */
void restore_rank(int local_rank, const int streams[3], const struct cpu_mask *share);

/* Lets them run and rejoin. */
void restore_release(void);
