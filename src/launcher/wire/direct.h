/* In a fault-tolerant job no host may depend on another. So relays only start hosts, and each of those then calls the
 * root, before it says that it is ready. Nothing is thus under way through a relay once ranks run. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* For the root: listens, unless it does already, and says where. `admit` gets each caller that has proved the key. The
 * caller's first message is a CONTROL_JOIN, whose host and value are the first and the end of its launch's hosts. */
void direct_listen(struct root_address *address, int host_count, void (*admit)(struct control_stream caller));
void direct_stop_listening(void);

/* For a relay that the root has started: adds the address from which the root has come, if that is known. */
void direct_note_origin(struct launch *launch);

/* If the launch asks for it, calls the root, which takes the place of the other side of `parent`. Or else exits. */
void direct_call(struct channel *parent, const struct launch *launch);
