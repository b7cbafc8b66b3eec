/* Standard input goes to the hosts that read it one piece at a time, and the next is read once all have taken it. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void input_start(const struct launch *launch);

/* Takes a CONTROL_INPUT_TAKEN or _LOST, and ignores other kinds. */
void input_on_message(const struct control_message *message);
