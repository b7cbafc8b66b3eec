/* The agent's ends of its ranks' standard streams. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* `closed` is called whenever the last open output has ended. */
void streams_open(struct channel *channel, const struct launch *launch, void (*closed)(void));

/* Makes the three descriptors that `rank` starts with. The caller closes them. */
void streams_connect(int rank, int descriptors[3]);

/* Takes a CONTROL_INPUT. */
void streams_feed(const struct control_message *message);

void streams_add_credit(int bytes);

/* No writer is left that should be waited for: each output ends once it is empty. */
void streams_finish(void);

/* The bytes of output so far. */
int64_t streams_sent(void);

/* Whether output is waiting for the reader of mpiexec. */
bool streams_are_held_up(void);

bool streams_are_closed(void);
