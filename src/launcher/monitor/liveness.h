/* The root's check for ranks that are stopped and for agents that do not answer. Neither is taken for dead. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* `listener` takes over a message. It is called once for each problem, when that has lasted for `stall_time`. */
void liveness_open(const struct launch *launch, void (*listener)(char *message, bool is_of_agent));

/* Takes any message from below. */
void liveness_on_message(const struct control_message *message);

/* Asks the agents now, ahead of their turn. */
void liveness_probe(void);

/* Whether a rank that seems to compute may be stopped, or on a silent host. */
bool liveness_is_in_doubt(void);

/* Whether an agent has been reported as silent, and still is. */
bool liveness_has_reported_agent(void);

/* The silent agent or stopped rank that the latest probe has found, or NULL. The caller frees it. */
char *liveness_describe(void);
