/* External peers: processes of other jobs. One is kept while a group or anything else holds a
 * reference to it (job/peers.h). After that its connection is ended, and all that it took is given back. */
#pragma once

#include "message/core/peer.h"
#include "transport/core/card.h"

void external_peers_start(void);

/* The number of the process on this card, which may be of this job, with a reference for the caller. -1 if this
 * job has no such rank, or the process is known by another public key. */
int external_peer_add(const struct card *card);

/* Arranges for an external peer to be forgotten soon, if nothing refers to it then. */
void external_peer_review(struct peer *peer);

/* Waits until the connections are closed to those of these peers that have lost their last reference. */
void external_peers_await_disconnect(const int *peers, int count);

/* Its connection has ended in good order. */
void external_peer_note_leave(struct peer *peer);

/* Before finalizing: only a goodbye on a connection lets a peer tell this process's end from a death. */
void external_peers_connect_all(void);
