/* Peers that are lost: whatever waits on one fails. One that had finalized has not failed, so probes and tests for its
 * messages go on; only a wait that nothing else can end is an error. */
#pragma once

#include "job/peers.h"
#include "message/core/peer.h"

#define REVOKED "the communicator has been revoked; MPIX_Comm_shrink makes a new one of its surviving members"

static inline bool loss_has_happened(void)
{
    return unlikely(!list_is_empty(&main_channel.lost_peers));
}

static inline bool loss_is_possible(void)
{
    return loss_has_happened() || external_peers_exist();
}

/* MPIX_ERR_PROC_FAILED with fault tolerance, and otherwise MPI_ERR_PROC_ABORTED. */
int loss_class(void);

/* Whether an error comes of a loss or a revoke. */
static inline bool loss_is_class(int error)
{
    return error && (error == loss_class() || error == MPIX_ERR_REVOKED);
}

/* Not from a frame's handler. The transport must have let go of the buffers of the transfers with that peer. */
void loss_record(int number, const char *why) COLD;

/* Is called after a loss, a revoke, or the end of a connection; perhaps on the service thread, so it must not wait. */
struct loss_listener {
    void (*on_news)(void);
    struct loss_listener *next;
};

/* Adds it for good, unless it is there. */
void loss_listen(struct loss_listener *listener);

/* Calls the listeners, and has all waits look again. */
void loss_announce(void);

bool loss_has_failed(int number);

/* Steps through the failed members of both groups, in the order in which they were lost. Start with null. */
const struct peer *loss_next_failed(struct comm *comm, const struct peer *previous);

bool loss_is_acknowledged(struct comm *comm, int number);

/* Takes a communicator that has a failed member off the fast paths, if there is fault tolerance. */
void loss_mark(struct comm *comm, void *unused);

/* Fails and completes a transfer with a lost peer that is in no list. */
void loss_fail(struct request *request, const char *why);

/* Why a receive on `comm` from `source`, which may be ANY, can no longer be expected; or null. */
const char *loss_of_source(struct comm *comm, int source);

/* The same, unless the cause is a peer that had finalized. */
const char *loss_by_failure(struct comm *comm, int source);

/* The same for a collective. */
const char *loss_of_member(struct comm *comm);

/* The class of the error with which its collectives fail from now on, and `why`; or MPI_SUCCESS. */
int loss_of_collective(struct comm *comm, const char **why);

/* Before a sleep in a collective, which living members may have left: with fault tolerance, connects to those of other
 * jobs, to learn of their deaths. */
void loss_watch_members(struct comm *comm);

int loss_refuse(struct comm *comm) COLD;

/* The same through fail(), for the start of a collective call. */
static inline int loss_check(struct comm *comm)
{
    return likely(comm_is_whole(comm)) ? MPI_SUCCESS : loss_refuse(comm);
}

/* Fails a receive that has just been posted on a communicator that is not whole, if nothing can match it. One from
 * any source that `may_stall` stays. */
void loss_review_receive(struct request *request, bool may_stall) COLD;

/* Why a request of the program's is stalled, or null: it is a receive from any source, which stays posted, but ends
 * every wait until the program has acknowledged the failures. */
const char *loss_of_stalled(const struct request *request) COLD;

/* Fails the posted receives that are doomed, and says whether there were any. Done when progress finds nothing else, so
 * that posting a receive costs no test. */
bool loss_sweep(void);

/* Whether a request is a receive that only lost peers could match. */
bool loss_is_hopeless(void *subject);

/* Before a sleep: if only peers that are lost could end the wait, fails one of its receives and returns true. */
bool loss_end_wait(const struct condition *condition, void *subject);
