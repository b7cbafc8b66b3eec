/* Waiting for something outside MPI, such as a socket or a name server, while MPI goes on. */
#pragma once

#include <stdbool.h>

/* Runs `work` in another thread, without the lock, and makes progress until it has returned. */
void blocking_run(void (*work)(void *subject), void *subject);
bool blocking_is_running(void);
