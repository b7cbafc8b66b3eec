/* The bootstrap method to which a fault-tolerant job changes once a group's leader, or another launcher, has brought
 * its ranks together. No process is special from then on: a thread in each rank keeps the roster, gives the rank's card
 * to whoever asks, and tells the library who has gone. */
#pragma once

#include "bootstrap/survival/directory.h"

/* Before the ranks meet, if they may be on several hosts: listens on a TCP port, and fills in the entry. Other hosts
 * are to call `address` or, if that is null, this host's name. */
void survival_listen(struct rank_entry *entry, const char *address);

/* Once `job` is filled in, and before segment_share, after which the ranks of a host may call one another. Takes over
 * the directory, which is null in a job on one host. */
void survival_prepare(struct directory *all);

/* Takes the place of the bootstrap method, whose `leave` is to be `on_leave`. Returns once all ranks have called it; a
 * rank that dies before it has done so ends the job. */
void survival_start(void (*on_leave)(void));
