/* Under another launcher, the ranks detect one another's deaths, as not every launcher ends a job when a rank dies, and
 * none would keep a thousand ranks from printing the same error. They form a tree: rank 0, the first rank of each other
 * host, and the rest of each host. The first fatal verdict to reach the top is printed, and the launcher then ends the
 * job. */
#pragma once

#include "bootstrap/pmi/pmi_client.h"
#include "net/rpc_server.h"

/* Where rank 0 listens, in a job on several hosts. */
void failure_detector_listen(struct rpc_address *address);

/* Takes over the links from segment_share. */
void failure_detector_start(const struct pmi_client *pmi, const struct rpc_address *address, const int *links);
void failure_detector_set_active(bool active);

/* Waits until no rank that this one watches has MPI in use. */
void failure_detector_stop(void);

/* Ends the job for what this rank has done. It works before failure_detector_start too. */
_Noreturn void failure_detector_abort(const struct pmi_client *pmi, int status, const char *why);
