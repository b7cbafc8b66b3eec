/* Control messages on a stream socket. This is the caller's end, which blocks; rpc_server.h is the other. A TCP
 * connection opens with the exchange in handshake.h. */
#pragma once

#include "net/control.h"
#include "net/handshake.h"

#include <netdb.h>

enum { CONTROL_TIMEOUT_SECONDS = 10 };

/* Reads what has arrived of the next message, without waiting. Null with errno set, to EAGAIN until it is whole. */
const struct control_message *control_read(int socket, struct control_buffer *buffer);

/* Return false or null with errno set: to ECONNRESET at the stream's end. A deadline is a time of clock.h, or
 * INT64_MAX. */
bool control_send(int socket, struct control_message message);
const struct control_message *control_receive(int socket, struct control_buffer *buffer, int64_t deadline);

/* A socket on which both ends have proved the key, or -1 with errno set: as by handshake_receive, or to ENXIO for an
 * unknown host. With a null key, it only connects. */
int control_dial(const char *host, const char *port, const uint8_t *key);

/* As reason_of, for the errno of the latest control_dial. If the versions differ, it names both. */
const char *control_dial_reason(int error);

/* Makes a TCP socket send at once, and notice a silent host within about 20 s. */
void control_tune(int socket);

/* That timeout also ends a connection that a stopped reader leaves full. After this, a silent host is noticed so soon
 * only while nothing is under way. */
void control_allow_backlog(int socket);

/* For a sender that awaits no answers: allows a backlog once its messages could have filled the socket. */
void control_count_sent(int socket, size_t *sent_bytes, size_t length);
