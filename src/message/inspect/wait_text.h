/* Putting a wait into words. */
#pragma once

#include "job/wait_report.h"
#include "message/core/progress.h"

/* Fills in the call, its site, the subject, the peer and any message that almost matches. `collective` is the
 * communicator of the latest collective that is waiting, or null. */
void wait_text_write(struct wait_report *report, const struct condition *condition, void *subject,
                     const struct comm *collective);

/* The rest are for `describe` methods. This one says that the wait is for a message that matches `pattern`. */
void wait_text_receive(struct wait_report *report, const struct comm *comm, const struct envelope *pattern);

/* Writes what to call the communicator, and returns `name`. */
const char *wait_text_comm(const struct comm *comm, char name[static MPI_MAX_OBJECT_NAME]);

/* Records whom the wait is for, and returns the words that end its subject. */
const char *wait_text_peer(struct wait_report *report, int peer);
