/* What a scheduler has granted the job that this process is part of. */
#pragma once

#include "launcher/plan/hosts.h"

/* Adds the granted hosts with their slots; outside a job, none. Returns NULL, or a message that the caller frees. */
char *allocation_read(struct hosts *hosts);

/* Whether the setting remote_command leaves the choice to mpiexec. */
bool allocation_chooses_command(void);

/* The setting's command, or else the scheduler's, or else ssh. The string is never freed. */
const char *allocation_remote_command(void);

/* Whether that command is srun, which starts all hosts as one step. */
bool allocation_uses_step(void);

/* Whether the step of a job on so many hosts takes in mpiexec's own. It does where this process is outside the job's
 * CPUs, as salloc's shell is, and for several hosts: a network such as Slingshot connects only the tasks of one step.
 */
bool allocation_starts_own_host(int host_count);

/* Several times the largest cluster. */
enum { NODES_MAX = 1 << 18 };

/* Slurm's short forms. Adds the hosts of `names`, as in "a[01-03,7],r[1-2]n[1-4]", with the slots of `counts`, as in
 * "2(x3),1". Returns NULL, or a message that the caller frees. */
char *node_list_parse(struct hosts *hosts, const char *names, const char *counts);
