/* The listening side of connections. */
#pragma once

#include "transport/core/card.h"

/* Starts to listen, unless this process does already, and puts the addresses and the port on its card. A port that is
 * on the card already is used again if it is free. The service thread must be running. */
void listener_open(struct card *card);

/* listener_open may follow again. */
void listener_close(void);
