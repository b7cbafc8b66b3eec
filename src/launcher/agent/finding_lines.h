/* Gives the ranks' findings their lines, here where the program is, and passes them on to the root. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* Takes a CONTROL_FINDING. It waits a moment for others, since reading the debug information takes the time. */
void finding_lines_add(struct channel *root, const struct launch *launch, const struct control_message *message);

/* Sends those that wait. */
void finding_lines_flush(struct channel *root);
