/* The root's own standard output and error, to which the job's streams lead. */
#pragma once

#include "launcher/wire/channel.h"

/* `failed` is called with the errno when a write fails. Output to that descriptor is dropped from then on. */
void console_open(void (*failed)(int descriptor, int error), void (*drained)(void));

/* Queues bytes for the descriptor `value`, a standard stream or a pipe. */
void console_write(const struct control_message *message);

/* Once all that is queued now is written, `host` gets `credit` back. */
void console_return_credit(int host, size_t credit);

bool console_is_drained(void);

/* Whether anything was written since the last call. */
bool console_has_advanced(void);

/* Whether a message to standard error would not block. */
bool console_error_has_room(void);
