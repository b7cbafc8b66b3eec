/* The root's own lines among the job's output. */
#pragma once

#include "base/compiler.h"

/* Times are counted from here. */
void log_open(int verbosity);

/* `level` is one of channel.h's. */
void log_line(int level, const char *format, ...) PRINTF_LIKE(2);
