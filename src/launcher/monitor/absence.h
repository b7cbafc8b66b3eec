/* The root's watch for ranks that are stopped and for agents that do not answer. Neither is taken for dead. */
#pragma once

#include "launcher/wire/frame.h"
#include "launcher/wire/launch.h"

/* `speak` takes over a message. It hears of each absence once, when that has lasted for `stall_time`. */
void absence_open(const struct launch *launch, void (*speak)(char *message, bool is_of_agent));

/* Takes any frame from below. */
void absence_hear(const struct frame *frame);

/* Asks the agents now, ahead of their turn. */
void absence_call_roll(void);

/* Whether `speak` has heard of an agent that is still silent. */
bool absence_has_named_agent(void);

/* Who was absent from the latest roll call, or NULL. The caller frees it. */
char *absence_describe(void);
