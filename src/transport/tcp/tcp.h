/* The TCP transport: frames over a connection on which the handshake is done. */
#pragma once

#include "transport/core/link.h"

/* A frame up to this long is passed on whole. A longer one was lent, and is landed or passed on in such pieces. */
enum { TCP_FRAME_BYTES = SOCKET_FRAME_BYTES };

/* Sets the options that every connection has. */
void tcp_configure(int socket);

void tcp_adopt(struct link *link, int socket);
void tcp_hang_up(struct link *link);

/* Hangs up before a possible exit. The second function says whether the peers' kernels have all of those connections'
 * bytes: closing a socket with unread input resets the connection, which destroys what has not been acknowledged. */
void tcp_take_leave(struct link *link);
bool tcp_are_goodbyes_delivered(void);

/* Writes what waits in the connections' buffers, and says whether anything left. */
bool tcp_flush(void);
bool tcp_is_flushed(void);

/* Reads from the connection that last had input, which saves asking epoll. */
bool tcp_has_latest(void);
bool tcp_poll_latest(void);

/* Says goodbye on every connection, and waits until the peers' kernels have all that was sent. */
void tcp_stop(void);
