/* The processes of an agent's ranks, and whatever they start. */
#pragma once

#include "base/cpus.h"
#include "launcher/agent/setup.h"

#include <sys/types.h>

/* Raises this process's limit on descriptors to what an agent of `count` ranks needs, or dies. Ranks get the old one.
 */
void ranks_reserve_descriptors(int count);

/* Comes before the first start. `link_name` is what the ranks find their agent by. Returns the variables that belong
 * in their environment, whose texts change from rank to rank. */
char **ranks_prepare(const struct launch *launch, const struct local_ranks *ranks, const char *link_name);

/* Starts the next rank on the three standard `streams`, bound to `share` if given. Returns the errno of exec, or 0. */
int ranks_start(const struct setup *setup, const int streams[3], const struct cpu_mask *share);

/* Takes a restored child, which leads a process group, in place of starting one. */
void ranks_adopt(int local_rank, pid_t pid);

/* For a rank that is restored outside a pid namespace. The descriptor stays open. */
int ranks_open_lifeline(int local_rank);

/* The children of this child count as the agent's own, while it does not: it is process 1 of a pid namespace. */
void ranks_add_keeper(pid_t keeper);

/* Its `pipes` as in launcher/image/image.h. */
int64_t *ranks_pipes(int local_rank);

/* ranks_signal does not resume a held rank. Returns whether it was held before. */
bool ranks_hold(int local_rank, bool holds);

pid_t ranks_pid(int local_rank);
int ranks_running(void);

/* To the process group of each rank that still runs. */
void ranks_signal(int signal);

/* SIGTERM to its process group, and SIGKILL after that time. It takes -1 for no rank. */
void ranks_end_one(int local_rank, int grace_ms);

/* Collects the children that have ended, and calls `ended` for the ranks among them. True if any child is left. */
bool ranks_reap(void (*ended)(int local_rank, int wait_status), void (*other_ended)(pid_t pid, int wait_status));

/* Whether a rank has led this process group, even if it has ended since. */
bool ranks_lead_group(pid_t group);

/* The ranks that are not yet collected, and the orphans. The caller frees the list. */
pid_t *ranks_list_children(size_t *count);

/* Kills each rank, but nothing that it has started. */
void ranks_kill_leaders(void);

/* Kills every child, and the groups of the ranks. True if there was one: its orphans will need another call. */
bool ranks_kill(void);

/* What is left in the ranks' groups will outlive the agent. */
void ranks_disarm_lifelines(void);
