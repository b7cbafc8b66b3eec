/* Saying what a rank waits for. None of this runs until a wait has lasted for half a second, or a test has failed. */
#pragma once

#include "message/core/progress.h"
#include "object/comm.h"

enum { STANDING_DELAY_MS = 500 };
#define STANDING_NEVER INT64_MAX

/* What only higher layers know. */
struct standing_facts {
    int open_ports;
    bool awaits_launcher; /* whose answer is no signal */
    /* The communicator of the latest collective that is waiting, or null. */
    struct comm *(*collective)(void);
};

extern HIDDEN struct standing_facts standing_facts;

/* A process with no agent puts up a plate for `tutti ps`. */
void standing_start(void);
void standing_stop(void);

/* For each level that is granted. */
void standing_note_thread_level(int level);

/* `waiters` counts the threads that wait in MPI. `received` was read before the last look at their conditions.
 * Returns the value of `waited_ms` at which to call it again. */
int64_t standing_tell_asleep(struct condition condition, int waiters, uint64_t received, int64_t waited_ms);
void standing_tell_awake(void);

extern HIDDEN unsigned standing_polls_to_skip;
void standing_look_at_poll(struct condition condition);

/* After each test or probe that found nothing. */
static inline void standing_note_failed_poll(struct condition condition)
{
    if (unlikely(standing_polls_to_skip-- == 0))
        standing_look_at_poll(condition);
}
