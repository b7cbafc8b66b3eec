/* Draining the transports for a checkpoint, in the service thread, which keeps the lock. All ranks take two steps,
 * each followed by a barrier; every frame that was committed has then been received whole. */
#pragma once

#include "transport/transport.h"

/* Does a little of what any thread could do for the transports, and says whether there was anything. */
bool transports_serve(void);

/* The first step ends when no connection is being made, and the peers have all that went over the fabric. */
void transports_hold(void);
bool transports_are_still(void);

/* The second ends when every connection has ended in good order, and the queue is empty. */
void transports_hang_up(void);
bool transports_are_empty(void);

/* Undoes the steps, or follows transports_resume: links take frames again, and sleeping threads look at them. */
void transports_release(void);
