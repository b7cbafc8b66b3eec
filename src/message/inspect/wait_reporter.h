/* Saying what a rank waits for. None of this runs until a wait has lasted for half a second, or a test has failed. */
#pragma once

#include "message/core/progress.h"
#include "object/comm.h"

enum { WAIT_REPORT_DELAY_MS = 500 };
#define WAIT_REPORT_NEVER INT64_MAX

/* What only higher layers know. */
struct wait_report_facts {
    int open_ports;
    bool awaits_launcher; /* whose answer is no signal */
    /* The communicator of the latest collective that is waiting, or null. */
    struct comm *(*collective)(void);
};

extern HIDDEN struct wait_report_facts wait_report_facts;

/* A process with no agent puts up a plate for `tutti ps`. */
void wait_report_start(void);
void wait_report_stop(void);

/* For each level that is granted. */
void wait_report_note_thread_level(int level);

/* `waiters` counts the threads that wait in MPI. `received` was read before the last look at their conditions.
 * Returns the value of `waited_ms` at which to call it again. */
int64_t wait_report_asleep(struct condition condition, int waiters, uint64_t received, int64_t waited_ms);
void wait_report_awake(void);

extern HIDDEN unsigned wait_report_polls_to_skip;
void wait_report_look_at_poll(struct condition condition);

/* After each test or probe that found nothing. */
static inline void wait_report_note_failed_poll(struct condition condition)
{
    if (unlikely(wait_report_polls_to_skip-- == 0))
        wait_report_look_at_poll(condition);
}
