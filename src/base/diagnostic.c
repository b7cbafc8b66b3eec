/* Messages for the user. Nothing here allocates, so that running out of memory can be reported too. */
#include "base/diagnostic.h"

#include "base/reason.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

/* glibc exports its list of open streams, but no longer declares it. */
FILE *first_stream(void) __asm__("_IO_iter_begin");
void lock_streams(void) __asm__("_IO_list_lock");
void unlock_streams(void) __asm__("_IO_list_unlock");

static void (*die_handler)(const char *message);

void report(const char *format, ...)
{
    char line[DIAGNOSTIC_MAX] = "tutti: ";
    const size_t prefix = sizeof "tutti: " - 1, room = sizeof line - prefix;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line + prefix, room, format, arguments);
    va_end(arguments);

    size_t end = prefix + (size_t)min64(max64(length, 0), (int64_t)room - 1);
    line[end] = '\n';
    while (write(STDERR_FILENO, line, end + 1) < 0 && errno == EINTR)
        continue;
}

void flush_output_streams(void)
{
    lock_streams();
    for (FILE *stream = first_stream(); stream; stream = stream->_chain)
        if (__fpending(stream))
            (void)fflush(stream);
    unlock_streams();
}

void die(const char *format, ...)
{
    char message[DIAGNOSTIC_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (die_handler)
        die_handler(message);
    flush_output_streams();
    report("%s", message);
    _exit(EXIT_FAILURE); /* exit handlers might call MPI */
}

void die_through(void (*handler)(const char *message))
{
    die_handler = handler;
}

int or_die(int result, const char *purpose)
{
    if (result < 0)
        die("cannot %s: %s", purpose, reason_of_start(errno));
    return result;
}
