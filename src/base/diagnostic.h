/* Messages for the user: one paragraph on standard error, written with one system call. */
#pragma once

#include "base/compiler.h"

/* Longer messages are cut. This much reaches a pipe in one piece. */
enum { DIAGNOSTIC_MAX = 4096 };

/* Prints "tutti: " and the text. */
void report(const char *format, ...) PRINTF_LIKE(1);

/* fflush(NULL), but it does not wait for a stream that another thread is reading. */
void flush_output_streams(void);

/* Ends this process with status 1 and the message. Inside a job it ends the job, through the handler below. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);

/* Returns `result`, or dies with errno's meaning if that is negative. `purpose` completes "cannot ...". */
int or_die(int result, const char *purpose);

/* `handler` takes over from die() and must not return. */
void die_through(void (*handler)(const char *message));
