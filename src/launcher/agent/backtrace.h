/* The backtrace of a rank that has crashed. */
#pragma once

#include "launcher/wire/channel.h"

#include <sys/types.h>

/* Takes a CONTROL_STACK_FRAME. */
void backtrace_add(const struct control_message *message);

/* The root is being told that this rank has failed. Only the first such rank of a host can be the cause of the end. */
void backtrace_choose(int rank);

/* Sends that rank's backtrace, if it has one. This may take seconds, so it waits until the ranks have ended. */
void backtrace_send(struct channel *root);

/* For --get-stack-traces: makes a rank crash, without a core file. */
void backtrace_provoke(pid_t pid);

/* In place of backtrace_send: describes every rank that has crashed. `log` frees its text. */
void backtrace_log_all(const char *host, void (*log)(int level, char *text));
