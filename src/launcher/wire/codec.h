/* The protocol between the nodes of the tree, on libevent's buffers. Each side sends a greeting that names its
 * version, and then control messages. */
#pragma once

#include "net/control.h"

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
