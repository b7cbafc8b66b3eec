/* For checking mode: noting a wildcard receive or probe that more than one message could have matched.
 *
 * Each such match ticks its process's entry in a vector clock, which goes ahead of messages and of the answers to
 * synchronous sends whenever it has changed. A message whose sender had an earlier time for the receiver than that of a
 * match was thus sent independently of the match. A clock that is too far ahead only loses notes. */
#pragma once

#include "base/call_site.h"
#include "message/core/matching.h"

void races_start(void) COLD;
void races_stop(void) COLD;

/* For a process that may learn of others' progress in a way that carries no clock. Its clock goes to the end of time,
 * and with it those of all that it then talks to. Messages that are both there at the match are still noted. */
void races_lose_track(void) COLD;

void races_share_clock(struct peer *peer) COLD;

/* What this process knows of the time of that rank. */
int64_t races_time_of(int rank) COLD;

/* `time` is what the sender knew of this process's. */
void races_on_arrival(const struct unexpected *message, int64_t time) COLD;

/* For a receive or a probe, and a message with an origin. The posted receives before `place` have precedence. */
void races_on_match(const struct envelope *pattern, site_id site, const struct unexpected *message,
                    const struct list *place) COLD;
