/* How the ranks of a host come by their shared memory when no agent makes it. */
#pragma once

#include "job/link.h"

/* The same in processes that can share a segment: those of one user, in one network namespace of one kernel. */
uint64_t segment_host_identity(void);

/* All ranks of the host call it once they know their local rank. Sets job.crowded, and returns the file.
 * `lines` is null, or gets the links that this took, each at the local rank of its other end. */
int segment_share(int *links);

/* On one of those lines. They name the rank at its other end, if that has died or keeps this one waiting. */
void segment_send(int link, int local_rank, struct control_message message, int descriptor);
/* Returns the message's value. */
int segment_receive(int link, int local_rank, int *descriptor);
