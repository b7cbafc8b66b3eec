/* Links that have no connection: they make one on first use. */
#pragma once

#include "transport/transport.h"

/* Makes the link one that dials when it is next used. */
void dial_later(struct link *link);

/* The peer has connected and proved itself. Says whether to take that connection, and if so stops dialing. */
bool dial_give_way(struct link *link);

#define ENDED_ABRUPTLY "has ended without disconnecting or finalizing; see its own output for why"

/* Gives up on the peer for good, and takes over `why`. The first cause stands. */
void dial_give_up(struct link *link, char *why);

/* Starts to hear of the cards of this job's ranks. */
void dial_start(void);
void dial_stop(void);
