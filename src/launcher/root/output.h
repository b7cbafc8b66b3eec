/* Where the ranks' output goes, and in which form: tags, and files in place of the console. */
#pragma once

#include "launcher/plan/plan.h"
#include "launcher/wire/channel.h"

/* Creates the files empty, or dies. `failed` is called with the message of a write error, and frees it. */
void output_open(const struct plan *plan, void (*failed)(char *why));

/* Takes a CONTROL_OUTPUT, and returns its credit to the message's host. */
void output_write(const struct control_message *message);

/* Writes what has been waiting for the end of another rank's line. */
void output_flush(void);

/* Call it before a message of mpiexec's own, so that the message starts on a new line. */
void output_end_line(void);

/* Writes `text`, and frees it. `place` is a file, or "-" for the output, or "+" for the error. */
void output_report(const char *place, char *text);
