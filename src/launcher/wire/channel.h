/* Control messages over a pair of descriptors: two pipes, to a forked agent or to the command that carries a remote
 * one. Each side first sends a greeting that names its version. Or they cross a control stream (direct.h). */
#pragma once

#include "base/serial.h"
#include "job/card_table.h"
#include "net/control_socket.h"

struct evbuffer;

/* A CONTROL_LOG is shown if the job's verbosity is at least its level. */
enum { LOG_ALWAYS, LOG_STEP, LOG_DETAIL };

enum { EVERY_HOST = -1 };

void greeting_put(struct evbuffer *output);

/* Drops whatever comes before the greeting, such as the chatter of a login shell. Wrong means another version. */
enum parse_result greeting_take(struct evbuffer *input);

/* After a wrong greeting: the version that it names, as far as that has arrived. The caller frees it. */
char *greeting_version(struct evbuffer *input);

void control_put(struct evbuffer *output, const struct control_message *message);

/* The message's bytes lie in `input`, until control_drop. */
enum parse_result control_peek(struct evbuffer *input, struct control_message *message);
void control_drop(struct evbuffer *input, const struct control_message *message);

struct channel {
    void (*receive)(struct channel *channel, const struct control_message *message);
    /* Called once. `why` completes a sentence about the other side. */
    void (*lose)(struct channel *channel, const char *why);

    struct event *readable, *writable;
    struct evbuffer *input, *output;
    struct record_socket *records; /* on a control stream, or else NULL */
    struct event *silence_check;   /* likewise */
    bool greeted, drops_output;
    char *other_version; /* if its greeting was wrong */
};

/* The caller has set the two callbacks. */
void channel_open(struct channel *channel, int input, int output);

/* Continues on `stream`, where nobody greets. The descriptors that the channel had, if it was open, stay open. */
void channel_move(struct channel *channel, struct control_stream stream);

/* Never blocks. What is sent to a side that has gone is dropped. */
void channel_send(struct channel *channel, struct control_message message);

/* The same, with the serialized object as the message's bytes. */
void channel_send_object(struct channel *channel, struct control_message message, pass_function *pass,
                         const void *object);

/* channel_send as a card_delivery. */
void channel_deliver(void *channel, const struct control_message *message);

/* The cards that have passed through this process, on any channel. */
extern struct card_table known_cards;

/* Nothing more is read or written. The caller may then close the descriptors. */
void channel_stop(struct channel *channel);

/* Blocks until all is written. */
void channel_flush(struct channel *channel);

/* Whether the peer of a TCP socket has fallen silent. Keepalive does not tell while bytes are under way. */
enum { SILENCE_CHECK_MS = 2000 };
bool uplink_is_silent(int socket);

/* On a host that ssh has reached: loses `parent` about 20 s after the connection to it is cut. Under another remote
 * command, or once the channel has moved, this does nothing. */
void uplink_watch(struct channel *parent);
