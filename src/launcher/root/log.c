/* Writes the root's own lines to standard error, through the console. */
#include "launcher/root/log.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "launcher/root/console.h"
#include "launcher/root/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int highest_level;
static int64_t start_time;

void log_open(int verbosity)
{
    highest_level = verbosity;
    start_time = clock_nanoseconds();
}

void log_line(int level, const char *format, ...)
{
    if (level > highest_level)
        return;
    char text[DIAGNOSTIC_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    double seconds = (double)(clock_nanoseconds() - start_time) / SECOND;
    char *line = level ? format_text("tutti: [%.3f s] %s\n", seconds, text) : format_text("tutti: %s\n", text);
    output_end_line();
    console_write(
        &(struct control_message){CONTROL_OUTPUT, .value = STDERR_FILENO, .bytes = line, .length = strlen(line)});
    free(line);
}
