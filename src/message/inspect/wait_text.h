/* Putting a wait into words. */
#pragma once

#include "job/wait_report.h"
#include "message/core/progress.h"
#include "object/comm.h"

/* Fills in the call, its site, the subject, the peer and the near miss. `collective` is the communicator of the
 * latest collective that is waiting, or null. */
void wait_text_write(struct wait_report *wait_report, struct condition condition, const struct comm *collective);
