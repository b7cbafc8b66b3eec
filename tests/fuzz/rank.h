/* A process that has started MPI alone, and whose peers are played by the input. */
#pragma once

#include "fuzz/mocks.h"
#include "message/core/peer.h"
#include "transport/core/card.h"

/* It listens on no TCP port. Errors are returned. */
void start_rank(void);

/* From now on, what is sent to this peer is dropped. */
struct peer *play_peer(int number);

/* The card of a process in another job. */
struct card card_of_external_peer(int rank);
