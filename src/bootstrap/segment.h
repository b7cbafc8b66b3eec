/* How the ranks of a host come by their shared memory when no agent makes it. */
#pragma once

#include "job/link.h"

/* The same in processes that can share a segment: those of one user, in one network namespace of one kernel. */
uint64_t segment_host_identity(void);

enum { SEGMENT_NAME_BYTES = 80 };

/* The name of one of the job's Unix sockets. Purposes differ in their first letter. */
void segment_name_socket(const char *purpose, int number, char name[static SEGMENT_NAME_BYTES]);

/* All ranks of the host call it once they know their local rank. Sets job.oversubscribed, and returns the file. `links`
 * is null, or gets the sockets between local rank 0 and the others, indexed by the local rank at the far end. */
int segment_share(int *links);

/* On one of those links. They report the rank at its far end, if that has died or keeps this one waiting. */
void segment_send(int link, int local_rank, struct control_message message, int descriptor);
/* Returns the message's value. */
int segment_receive(int link, int local_rank, int *descriptor);
