/* What a scheduler has granted the job that this process is part of. */
#pragma once

#include "launcher/plan/hosts.h"

/* Adds the granted hosts with their slots; outside a job, none. Returns NULL, or a message that the caller frees. */
char *allocation_read(struct hosts *hosts);

/* Whether the setting remote_command leaves the choice to mpiexec. */
bool allocation_chooses_command(void);

/* The setting's command, or else the scheduler's, or else ssh. The string is never freed. */
const char *allocation_remote_command(void);

/* Whether this process has been started outside the job's CPUs, as salloc's shell is. Then even its own host is
 * reached through the scheduler. */
bool allocation_is_elsewhere(void);
