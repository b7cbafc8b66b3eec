/* Control messages on a stream socket. This is the caller's end, which blocks; rpc_server.h is the other. A TCP
 * connection opens with the exchange in handshake.h, and then carries the records of record.h.
 *
 * Bytes that fail authentication, or an end in the middle of a record, are reported here, and end the stream. A cut
 * between two records looks like the peer's death, so each protocol says by a message of its own that it is over. */
#pragma once

#include "net/control.h"
#include "net/handshake.h"
#include "net/record_socket.h"

#include <netdb.h>

enum { CONTROL_TIMEOUT_SECONDS = 10 };

/* Copies of it are the same stream. One thread may send while another reads. */
struct control_stream {
    int socket;
    struct record_socket *records; /* null on a Unix socket */
};

static inline struct control_stream control_plain(int socket)
{
    return (struct control_stream){socket, NULL};
}

/* The stream on a socket whose handshake is done. */
struct control_stream control_adopt(int socket, const struct handshake *handshake);

/* Leaves it with the socket -1, and takes such a stream too. */
void control_close(struct control_stream *stream);

/* Reads what has arrived of the next message, without waiting. Null with errno set, to EAGAIN until it is whole. */
const struct control_message *control_read(struct control_stream stream, struct control_buffer *buffer);

/* Return false or null with errno set: to ECONNRESET at the stream's end, or EBADMSG if it was tampered with. A
 * deadline is a time of clock.h, or INT64_MAX. */
bool control_send(struct control_stream stream, struct control_message message);
const struct control_message *control_receive(struct control_stream stream, struct control_buffer *buffer,
                                              int64_t deadline);

/* As control_send and control_read, for a stream whose bytes others put into messages. The latter returns a count. */
bool control_send_bytes(struct control_stream stream, const char *bytes, size_t length);
size_t control_read_bytes(struct control_stream stream, char *bytes, size_t limit);

/* A stream on which both ends have proved the key. Or its socket is -1, and errno is set: as by handshake_receive, or
 * to ENXIO for an unknown host. With a null key, it only connects. */
struct control_stream control_dial(const char *host, const char *port, const uint8_t *key);

/* As reason_of, for the errno of the latest call above. If the versions differ, it names both. */
const char *control_reason(int error);

/* Makes a TCP socket send at once, and notice a silent host within about 20 s. */
void control_tune(int socket);

/* That timeout also ends a connection that a stopped reader leaves full. After this, a silent host is noticed so soon
 * only while nothing is under way. */
void control_allow_backlog(int socket);

/* For a sender that awaits no answers: allows a backlog once its messages could have filled the socket. */
void control_count_sent(int socket, size_t *sent_bytes, size_t length);
