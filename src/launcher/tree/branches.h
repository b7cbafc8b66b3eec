/* The branches below the root or a relay. Each is a process that leads to a range of consecutive hosts. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* Forks the agent of this host, which saves an exec. It comes before the loop is opened, so as not to inherit it. */
void branches_fork_agent(void);

/* Starts the hosts of `request`; the forked agent takes `own_host`, which may be -1. `listener` gets the messages from
 * below, but not those about cards. `above` is NULL for the root. */
void branches_open(const struct launch *request, int own_host, struct channel *above,
                   void (*listener)(const struct control_message *message));

/* Sends a message toward its host, or to EVERY_HOST. */
void branches_send(struct control_message message);

/* Serves a message about a card, from any side. False for other messages. */
bool branches_take_card(struct channel *from, const struct control_message *message);

/* Hangs up, which ends all that still runs below, and waits for the processes. */
void branches_close(void);
