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

/* For a checkpoint, once the root holds its input: takes back what the rank has not read, and gives it no more until
 * streams_resume_input. The caller frees the bytes, and keeps them, also if there are none, as this record. */
#define UNREAD_INPUT_RECORD "input"
struct blob streams_hold_input(int rank);
void streams_resume_input(void);

/* After streams_connect: the rank is to read these first. */
void streams_restore_input(int rank, struct blob unread);

void streams_add_credit(int bytes);

/* No writer is left that should be waited for: each output ends once it is empty. */
void streams_finish(void);

/* The bytes of output so far. */
int64_t streams_sent(void);

/* Whether output is waiting for the reader of mpiexec. */
bool streams_are_held_up(void);

bool streams_are_closed(void);
