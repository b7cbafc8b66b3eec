/* The transport layer as the layers above see it: starting, stopping, polling and sleeping on all transports. */
#pragma once

#include "transport/core/link.h"

struct card;
struct fabric_opening;

/* Null unless this rank wants the fabric. It must then find out whether all have it, before it sends anything else. */
const struct fabric_opening *transports_start(const struct transport_client *client);

/* `opened` may be null. If it is used, the links that are open already move to it. */
void transports_settle_fabric(const struct fabric *opened, bool is_used);

/* Shows `observer` the cards of this job as they come: null for a rank that has ended without one. */
void transports_observe_cards(void (*observer)(int rank, const struct card *card));

/* Drops the lock for a moment. */
void transports_stop(void);

/* For a checkpoint, once they are drained (drain.h): drops all shared memory and every socket. The two sets of events
 * stay open, though empty, so that a thread may sleep in transports_block throughout. */
void transports_suspend(void);

/* transports_start for the job as it is now. Each open link chooses its transport anew. */
const struct fabric_opening *transports_resume(void);

/* Adds to the reasons, or takes from them. While there is one, frames are taken within a millisecond.
 * A change of 0 only starts the service thread, for a watch of the caller's in the background set. */
void transports_demand_service(int change);

/* Has the service thread, which this may start, go on with active requests whenever the program neglects them. */
void transports_overlap(void) COLD;

/* Undoes that, and ends the thread if it has no other duty. Drops the lock for a moment. */
void transports_end_overlap(void);

/* The peer's place in the host's segment, or -1 if messages to it use another transport. */
int transports_shm_member(int peer);

/* Starts to listen, unless this process does already, and gives its card. */
const struct card *transports_own_card(void);

void link_open(struct link *link, int peer);

/* This process may end in any way from now on, or use the link again. Once transports_are_flushed, the peer has all
 * that was sent, and does not take the end for a death. */
void link_take_leave(struct link *link);

/* Whether looking at the host's queue is not all that a poll has to do. */
static inline bool transports_need_turns(void)
{
    return transports.sockets | transports.demand | transports.has_channels;
}

/* Passes on a frame if one has arrived, and says whether it did. */
bool transports_poll(void);

/* A poll looks at the sockets only now and then. This one looks at all of them, for a caller that polls seldom. */
bool transports_poll_sockets(void);

/* Whether all frames that have been committed are in shared memory, the kernel or the fabric; after
 * link_take_leave, on the peer's side. */
bool transports_are_flushed(void);

/* Whether a poll might find something. */
bool transports_have_input(void);

/* A sleep has three steps. After the first, whatever a peer sends or announces with shm_wake ends the sleep, so the
 * caller looks once more at what it waits for; then it may block, without the lock; and it always takes the last. */
void transports_announce_sleep(void);
/* False if a signal or `limit_ms`, unless negative, has ended it with nothing on its way here. */
bool transports_block(int limit_ms);
void transports_end_sleep(void);

/* The other side of activity.signals_sent. */
uint64_t transports_signals_received(void);

/* How many threads the transports have started. */
int transports_thread_count(void);

/* Ends the sleep of another thread of this process. */
void transports_interrupt(void);
