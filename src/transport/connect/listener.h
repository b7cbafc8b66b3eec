/* The listening side of connections. */
#pragma once

#include "transport/core/card.h"

/* Starts to listen, unless this process does already, and gives its card. The service thread must be running. */
struct card *listener_open(void);

void listener_close(void);
