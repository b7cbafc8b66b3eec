/* Carries the bytes of a handshake over a socket, without ever waiting. */
#pragma once

#include "net/handshake.h"

/* Reads what has come of the awaited message. Returns as handshake_receive, or an errno of the socket: ECONNRESET at
 * its end. If `descriptor` is not null and holds none yet, it takes one that comes with the bytes. */
int handshake_read(struct handshake *handshake, int socket, int *descriptor);

/* Send the pending output, with a descriptor or NO_DESCRIPTOR, and a listener's verdict. A new socket always has room
 * for so few bytes, and a failure shows in the next read. */
void handshake_write(struct handshake *handshake, int socket, int descriptor);
void handshake_write_verdict(int socket, enum handshake_verdict verdict);
