/* With fault tolerance: what the transports do when the control plane tells of the end of a process. */
#pragma once

#include "transport/core/link.h"

void deaths_start(void);
void deaths_stop(void);

/* For an external peer that has just been met: the news of its end may have come before. */
void deaths_look_up(int peer);

/* How many ranks of this job are known to have ended. */
int deaths_count(void);
