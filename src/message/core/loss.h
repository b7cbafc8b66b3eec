/* Peers that are lost: whatever waits on one fails with MPI_ERR_PROC_ABORTED. One that had finalized has not
 * failed, so probes and tests for its messages go on; only a wait that nothing else can end is an error. */
#pragma once

#include "job/peers.h"
#include "message/core/peer.h"

static inline bool loss_is_possible(void)
{
    return !list_is_empty(&main_channel.lost_peers) || external_peers_exist();
}

void loss_record(int number, const char *why);

/* Fails and completes a transfer with a lost peer that is in no list. */
void loss_fail(struct request *request, const char *why);

/* Why a receive on `comm` from `source`, which may be ANY, can no longer be expected; or null. */
const char *loss_of_source(struct comm *comm, int source);

/* The same, unless the cause is a peer that had finalized. */
const char *loss_by_failure(struct comm *comm, int source);

/* The same for a collective. */
const char *loss_of_member(struct comm *comm);

/* Fails the posted receives that are doomed, and says whether there were any. Done when progress finds nothing else, so
 * that posting a receive costs no test. */
bool loss_sweep(void);

/* Whether a request is a receive that only lost peers could match. */
bool loss_is_hopeless(void *subject);

/* Before a sleep: if only peers that are lost could end the wait, fails one of its receives and returns true. */
bool loss_end_wait(const struct condition *condition, void *subject);
