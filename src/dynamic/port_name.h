/* A port's name holds all that a process of another job needs to reach it. */
#pragma once

#include "transport/core/card.h"

/* Including the terminator. No ABI's MPI_MAX_PORT_NAME is smaller. */
enum { PORT_NAME_BYTES = 256 };

/* It keeps as many of the card's addresses as fit. */
void port_name_write(const struct card *card, uint64_t token, char name[static PORT_NAME_BYTES]);

/* Fails with MPI_ERR_PORT. White space around the name and a byte order mark do not matter. */
int port_name_read(const char *name, struct card *card, uint64_t *token);
