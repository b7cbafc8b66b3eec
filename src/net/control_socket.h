/* Notes: the small messages that go to a server or to a group's leader, on a stream. This is the caller's end, which
 * blocks; switchboard.h is the other. A TCP connection opens with four notes, in which both ends prove the key:
 *
 *   caller: hello    switchboard: challenge    caller: proof    switchboard: whether it has room
 *
 * The fourth is sent only if the first two have the value NOTE_WITH_VERDICT, which the first release does not know. */
#pragma once

#include "net/proof.h"

#include <netdb.h>

/* Raise its number when a note changes, here or in directory.h or leader.h. */
#define WIRE_PROTOCOL "tutti notes 1"

enum { CONTROL_BYTES_LIMIT = 4096, CONTROL_TIMEOUT_SECONDS = 10, CONTROL_HANDSHAKE = 0, NOTE_WITH_VERDICT = 1 };

struct note {
    int32_t kind, value;
    uint32_t length;
    char bytes[CONTROL_BYTES_LIMIT + 1]; /* a zero follows those that were received */
};
enum { CONTROL_HEADER_BYTES = offsetof(struct note, bytes) };

struct control_hello {
    char protocol[16];
    uint8_t nonce[NONCE_BYTES];
};

/* Returns how many bytes to send. Those past the limit are cut. */
size_t note_fill(struct note *note, int kind, int value, const void *bytes, size_t length);

/* Return false with errno set: to ECONNRESET at the stream's end. A deadline is a time of clock.h, or INT64_MAX. */
bool note_send(int socket, int kind, int value, const void *bytes, size_t length);
bool note_receive(int socket, struct note *note, int64_t deadline);
bool control_await(int socket, short events, int64_t deadline);

/* A socket on which both ends have proved the key, or -1 with errno set: to EKEYREJECTED if the other's differs,
 * to EUSERS if it has no room, and to EPROTO if it speaks otherwise. With a null key, it only connects. */
int control_dial(const char *host, const char *port, const uint8_t *key);

/* Makes a TCP socket send at once, and notice a silent host within about 20 s. */
void control_tune(int socket);

/* That timeout also ends a line that a stopped reader leaves full. After this, a silent host is noticed so soon only
 * while nothing is under way. */
void control_allow_backlog(int socket);

/* For a sender that does not await each answer. Allows a backlog once its notes add up to what could fill the line. */
void control_count_sent(int socket, size_t *sent_bytes, size_t length);
