/* Messages that no receive can take any more, because their communicator has been freed. */
#pragma once

#include "message/core/matching.h"

/* Discards the messages of a communicator that has been freed, and those that come for it later. */
void unreceivable_add_context(uint64_t context);

/* Discards a new unexpected message if it is one of those. */
void unreceivable_screen(struct unexpected *unexpected);
