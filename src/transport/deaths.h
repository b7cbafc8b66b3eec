/* With fault tolerance: what the transports do when the control plane tells of the end of a process. */
#pragma once

void deaths_start(void);
void deaths_stop(void);

/* For an external peer that has just been met: the news of its end may have come before. */
void deaths_look_up(int peer);
