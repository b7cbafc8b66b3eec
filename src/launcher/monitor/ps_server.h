/* How a job answers `tutti ps`. Whoever connects to the root's socket as its owner is sent:
 *   a PS_HOST for each host, whose bytes are its name;
 *   a PS_WAIT for each rank, with its host, its wait if it has one, and as the value whether it has ended;
 *   a PS_USAGE for each rank, as the hosts answer. The root waits for none of them: the client times out. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void ps_server_open(const struct launch *launch);
void ps_server_forward(const struct control_message *usage);
