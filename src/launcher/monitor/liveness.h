/* The root's watch for ranks that are stopped and for agents that do not answer. Neither is taken for dead. */
#pragma once

#include "launcher/wire/codec.h"
#include "launcher/wire/launch.h"

/* `speak` takes over a message. It hears of each absence once, when that has lasted for `stall_time`. */
void liveness_open(const struct launch *launch, void (*on_diagnosis)(char *message, bool is_of_agent));

/* Takes any message from below. */
void liveness_on_message(const struct control_message *message);

/* Asks the agents now, ahead of their turn. */
void liveness_probe(void);

/* Whether `speak` has heard of an agent that is still silent. */
bool liveness_has_reported_agent(void);

/* Who was absent from the latest roll call, or NULL. The caller frees it. */
char *liveness_describe(void);
