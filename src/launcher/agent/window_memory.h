/* The agent's side of job/shared_mappings.h: it keeps the memory of its ranks' windows during a checkpoint. Ranks that
 * map none are left alone. A result is NULL, or a message that the caller frees. */
#pragma once

#include <sys/types.h>

/* This host's ranks, all parked. */
struct parked_ranks {
    int count;
    const int *ranks;
    const pid_t *pids; /* the tops of their trees, or 0 */
    const int *pipes;  /* the writing ends, or -1 */
};

/* These stop the ranks that map windows, until imaging_continue; wait for that, perhaps in a thread; and take that
 * memory out of them. */
void window_memory_stop(struct parked_ranks parked);
char *window_memory_await_stop(const int *ranks, int seconds);
char *window_memory_take(struct parked_ranks parked, int host);

/* These write that memory to a part of the generation, and later seal that. They are slow, and may run in a thread. */
char *window_memory_save(const char *generation);
char *window_memory_seal(const char *generation);

/* Follows any window_memory_stop. The processes stay stopped, and after a failure they must not go on. */
char *window_memory_return(struct parked_ranks parked);

/* For a restart: verifies and reads what a host has saved, if anything, which is likewise slow; and does the same as
 * window_memory_return for restored ranks. */
char *window_memory_load(const char *generation, int former_host);
char *window_memory_restore(struct parked_ranks parked);
