/* An agent's estimate of the root's clock. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* The first estimate is there before the ranks start. */
void root_clock_open(struct channel *channel, const struct launch *launch);

/* Takes the root's CONTROL_CLOCK. */
void root_clock_on_answer(const struct control_message *message);

/* What to add to this host's clock. */
int64_t root_clock_offset(void);
