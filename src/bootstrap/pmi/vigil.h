/* Under another launcher, the ranks keep watch over one another, as not every launcher ends a job when a rank dies, and
 * none would keep a thousand ranks from printing the same error. They form a tree: rank 0, the first rank of each other
 * host, and the rest of each host. The first cause to reach the top is printed, and the launcher then ends the job. */
#pragma once

#include "bootstrap/pmi/manager.h"
#include "net/switchboard.h"

/* Where rank 0 listens, in a job on several hosts. */
void vigil_open_post(struct post *post);

/* Takes over the lines of segment_share. */
void vigil_start(const struct manager *manager, const struct post *post, const int *lines);
void vigil_set_active(bool active);

/* Waits until no rank that this one watches has MPI in use. */
void vigil_stop(void);

/* Ends the job for what this rank has done. It works before vigil_start too. */
_Noreturn void vigil_abort(const struct manager *manager, int status, const char *why);
