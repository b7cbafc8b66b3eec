/* Watches the ranks' images grow, and kills a CRIU that hangs, so that the job can go on. */
#pragma once

#include "launcher/wire/launch.h"

/* Once all dumps have begun. One whose part of the generation has not grown for so long is killed. */
void dump_watch_start(const char *generation, const struct local_ranks *ranks, int patience_seconds);

/* Nobody wants these images any more. This may come before the start. */
void dump_watch_hurry(void);

/* When the step is over. */
void dump_watch_stop(void);

int64_t dump_watch_bytes(void);

/* NULL, or if that rank's dump has been killed, a phrase for the rank. The caller frees it. */
char *dump_watch_failure(int local_rank);
