/* The dialing side of connections. */
#pragma once

#include "transport/core/link.h"

/* What link_connect and link_cancel_connect do. */
void dial_begin(struct link *link);
void dial_cancel(struct link *link);

/* Does nothing unless the link is waiting for its peer's card. */
void dial_take_card(struct link *link, const void *bytes, size_t length);

/* The peer has connected and proved itself. Says whether to take that connection, and if so stops dialing. */
bool dial_give_way(struct link *link);

void dial_stop(void);
