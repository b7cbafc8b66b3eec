/* How a job ends: which event ends it, with which status, and the one message that says why. */
#pragma once

#include "net/control.h"

struct verdict {
    int status;
    char *message; /* NULL if there is nothing to say */
    bool fatal;    /* the remaining ranks must be ended; nothing changes the status after that */
    int interrupt; /* the signal with which the user has asked the job to end, or 0 */

    struct rank_record *ranks;
    bool may_be_echo;   /* a rank has ended the job, perhaps over a loss that the root has yet to hear of */
    int furthest_round; /* the most MPI programs that any rank has started */
};

void verdict_init(struct verdict *verdict, int size);
void verdict_free(struct verdict *verdict);

/* Takes in what the agent on `host` says about a rank, or about itself. `host` must outlive the verdict. */
void verdict_on_message(struct verdict *verdict, const char *host, const struct control_message *message);

/* Ends the job for a reason of the launcher's own. Takes over `message`, which may be NULL. */
void verdict_fail(struct verdict *verdict, int status, char *message);
