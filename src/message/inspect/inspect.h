/* Reporting what a rank waits for, once a wait has lasted for LONG_WAIT_MS or a test has failed, and what it
 * leaves undone when it finalizes. */
#pragma once

#include "job/finding.h"
#include "job/wait_report.h"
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

/* For each level that is granted. */
void wait_report_note_thread_level(int level);

/* Reports that this rank is not waiting, with its counts of signals. */
void wait_report_awake(void);

/* Findings. The first is of the messages that this process has not received by the call at `end`. The second is of all
 * unfinished requests, where their origins are not known, and the third of one that the call at `site` has made. */
void leftovers_report_messages(site_id end);
void leftovers_report_requests(void);
void leftover_report_request(const struct request *request, site_id site);

/* After a revoke, a correct program leaves messages behind. */
void leftovers_excuse_messages(void);

/* A report with the call, its site, the subject, the peer and any message that almost matches. */
struct wait_report wait_describe(enum wait_state state, const struct condition *condition, void *subject,
                                 int64_t waited_ms);

/* The rest are for `describe` methods. This one says that the wait is for a message that matches `pattern`. */
void wait_text_receive(struct wait_report *report, const struct comm *comm, const struct envelope *pattern);

/* Writes what to call the communicator, and returns `name`. */
const char *wait_text_comm(const struct comm *comm, char name[static MPI_MAX_OBJECT_NAME]);

/* Records whom the wait is for, and returns the words that end its subject. */
const char *wait_text_peer(struct wait_report *report, int peer);
