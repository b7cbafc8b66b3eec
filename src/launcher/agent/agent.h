/* The agent of one host: starts its ranks, and serves them until they have ended. */
#pragma once

#include <stdbool.h>

/* All that it knows of the job comes over these two descriptors. `remote`: they lead to the remote command. */
_Noreturn void agent_run(int input, int output, bool remote);
