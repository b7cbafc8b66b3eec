/* Reporting what a rank waits for, once a wait has lasted for LONG_WAIT_MS or a test has failed. */
#pragma once

#include "message/core/progress.h"

/* What only higher layers know. */
struct wait_report_facts {
    int open_ports;
    bool awaits_launcher; /* whose answer is not counted among the job's signals, so no deadlock can be proved */
    /* The communicator of the latest collective that is waiting, or null. */
    struct comm *(*collective)(void);
};

extern HIDDEN struct wait_report_facts wait_report_facts;

/* A process with no agent publishes a record for `tutti ps`. */
void wait_report_start(void);
void wait_report_stop(void);

/* For each level that is granted. */
void wait_report_note_thread_level(int level);

/* Reports that this rank is not waiting, with its counts of signals. */
void wait_report_awake(void);
