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

/* Several times the largest cluster. */
enum { NODES_MAX = 1 << 18 };

/* Slurm's short forms. Adds the hosts of `names`, as in "a[01-03,7],r[1-2]n[1-4]", with the slots of `counts`, as in
 * "2(x3),1". Returns NULL, or a message that the caller frees. */
char *node_list_parse(struct hosts *hosts, const char *names, const char *counts);
