/* Messages that no receive can take any more, because their communicator has been freed. */
#pragma once

#include "message/core/matching.h"

/* Arrivals that are offers. They are kept so that their senders can still cancel them. */
extern HIDDEN struct list unreceivable_rendezvous;

/* Discards the messages of a communicator that has been freed, and those that come for it later. */
void unreceivable_add_context(uint64_t context);

/* Discards a new arrival if it is one of those. */
void unreceivable_screen(struct unexpected *unexpected);
