/* The failure detector of a fault-tolerant job that mpiexec did not start: a thread in each rank. */
#pragma once

#include "bootstrap/survival/directory.h"

/* Takes over the listener, and the directory, which is null on one host. Returns a stream on which the thread takes:
 *
 *   CONTROL_ACTIVE                answered by the same once all ranks know
 *   CONTROL_SOCKET                value: a socket of this process, for cards and notices
 *   CONTROL_CARD, _CARD_WANTED
 *   CONTROL_CONDEMNED, _ABORT     an abort ends the ranks that were condemned before it or, if none was, all */
int detector_start(int listener, struct directory *all);

/* Closes that stream. To the other ranks, this one has then gone. */
void detector_stop(int stream);

/* Whether the caller is that thread. */
bool detector_is_caller(void);
